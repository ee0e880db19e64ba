- expect: Progressing
  apiVersion: dynatrace.com/v1
  kind: DynaKube
  status: {phase: Deploying}
