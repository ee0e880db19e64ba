- expect: Healthy
  apiVersion: monitoring.coreos.com/v1
  kind: Prometheus
  status: {conditions: [{type: Available, status: 'True'}, {type: Reconciled, status: 'True'}]}
- expect: Degraded
  apiVersion: monitoring.coreos.com/v1
  kind: Prometheus
  status:
    conditions:
    - {type: Available, status: 'True'}
    - {type: Reconciled, status: 'False', reason: ReconciliationFailed}
- expect: Progressing
  apiVersion: monitoring.coreos.com/v1
  kind: Prometheus
  status: {conditions: [{type: Available, status: Degraded, reason: SomePodsNotReady}]}
