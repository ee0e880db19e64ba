- expect: Degraded
  apiVersion: pulumi.com/v1
  kind: Stack
  status: {conditions: [{type: Ready, status: 'False'}, {type: Stalled, status: 'True'}]}
