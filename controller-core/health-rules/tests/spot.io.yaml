- expect: Suspended
  apiVersion: spot.io/v1
  kind: SpotDeployment
  status: {phase: Paused}
