# Datadog
# Active is False on a metric that no autoscaler uses.
- apiVersion: datadoghq.com/*
  kind: DatadogMetric
  degraded: condition('Error') == 'True' || condition('Valid') == 'False'
  healthy: condition('Valid') == 'True'
