- expect: Degraded
  apiVersion: infra.contrib.fluxcd.io/v1
  kind: Terraform
  status: {conditions: [{type: Ready, status: 'False', reason: TFExecApplyFailed}]}
