# KEDA
# Active is False on a scaler that is idle.
- apiVersion: keda.sh/*
  kind: [ScaledObject, ScaledJob]
  suspended: condition('Paused') == 'True'
  degraded: >-
    condition('Ready') == 'False' || condition('Fallback') == 'True' || reason('Ready') == 'PartialTriggerError'
  healthy: condition('Ready') == 'True'
