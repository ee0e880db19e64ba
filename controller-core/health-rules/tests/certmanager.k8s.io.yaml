- expect: Degraded
  apiVersion: certmanager.k8s.io/v1
  kind: Certificate
  status: {conditions: [{type: Ready, status: 'False', reason: NotFound}]}
