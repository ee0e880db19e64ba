- expect: Degraded
  apiVersion: camel.apache.org/v1
  kind: Integration
  status: {phase: Error, conditions: [{type: Ready, status: 'False'}]}
