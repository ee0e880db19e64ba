- expect: Degraded
  apiVersion: kueue.x-k8s.io/v1
  kind: ClusterQueue
  status: {conditions: [{type: Active, status: 'False', reason: FlavorNotFound}]}
