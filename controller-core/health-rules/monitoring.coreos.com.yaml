# Prometheus Operator
# Available is False or Degraded while Pods start, as in any rollout.
- apiVersion: monitoring.coreos.com/*
  kind: [Prometheus, PrometheusAgent, Alertmanager, ThanosRuler]
  suspended: flag('spec.paused')
  degraded: condition('Reconciled') == 'False'
  healthy: condition('Available') == 'True'
