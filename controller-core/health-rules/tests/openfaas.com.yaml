- expect: Degraded
  apiVersion: openfaas.com/v1
  kind: Function
  status: {conditions: [{type: Stalled, status: 'True'}]}
