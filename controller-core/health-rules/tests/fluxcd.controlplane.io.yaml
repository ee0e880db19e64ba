- expect: Degraded
  apiVersion: fluxcd.controlplane.io/v1
  kind: FluxInstance
  status: {conditions: [{type: Ready, status: 'False', reason: BuildFailed}]}
