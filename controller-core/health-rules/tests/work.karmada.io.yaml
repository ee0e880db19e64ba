- expect: Degraded
  apiVersion: work.karmada.io/v1
  kind: ResourceBinding
  status: {aggregatedStatus: [{health: Unhealthy}], conditions: [{type: FullyApplied, status: 'True'}]}
