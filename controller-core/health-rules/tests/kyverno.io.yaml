- expect: Healthy
  apiVersion: kyverno.io/v1
  kind: Policy
  status: {conditions: [{type: Ready, status: 'True', reason: Succeeded}]}
