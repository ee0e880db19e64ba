- expect: Healthy
  apiVersion: keda.sh/v1
  kind: ScaledObject
  status: {conditions: [{type: Ready, status: 'True'}, {type: Active, status: 'False', reason: ScalerNotActive}]}
- expect: Degraded
  apiVersion: keda.sh/v1
  kind: ScaledObject
  status: {conditions: [{type: Ready, status: 'True'}, {type: Fallback, status: 'True'}]}
- expect: Suspended
  apiVersion: keda.sh/v1
  kind: ScaledObject
  status: {conditions: [{type: Ready, status: 'True'}, {type: Paused, status: 'True'}]}
