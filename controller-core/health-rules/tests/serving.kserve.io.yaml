- expect: Degraded
  apiVersion: serving.kserve.io/v1
  kind: InferenceService
  status: {modelStatus: {transitionStatus: InvalidSpec}, conditions: [{type: Ready, status: 'True'}]}
