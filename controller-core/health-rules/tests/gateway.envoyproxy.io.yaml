- expect: Degraded
  apiVersion: gateway.envoyproxy.io/v1
  kind: BackendTrafficPolicy
  status: {ancestors: [{conditions: [{type: Accepted, status: 'False', reason: TargetNotFound}]}]}
