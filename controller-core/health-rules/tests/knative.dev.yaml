- expect: Progressing
  apiVersion: operator.knative.dev/v1
  kind: KnativeServing
  status: {conditions: [{type: Ready, status: 'False', reason: NotReady}]}
- expect: Healthy
  apiVersion: serving.knative.dev/v1
  kind: Revision
  status: {conditions: [{type: Ready, status: 'True'}, {type: Active, status: 'False', reason: NoTraffic}]}
- expect: Degraded
  apiVersion: eventing.knative.dev/v1
  kind: Trigger
  status: {conditions: [{type: Ready, status: 'False', reason: BrokerDoesNotExist}]}
