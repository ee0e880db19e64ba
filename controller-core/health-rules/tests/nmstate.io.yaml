- expect: Degraded
  apiVersion: nmstate.io/v1
  kind: NodeNetworkConfigurationPolicy
  status:
    conditions:
    - {type: Available, status: 'False'}
    - {type: Degraded, status: 'True', reason: FailedToConfigure}
