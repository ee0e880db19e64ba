# OpenTelemetry Operator
# A sidecar has no Pods of its own. The others report "ready/wanted".
- apiVersion: opentelemetry.io/*
  kind: OpenTelemetryCollector
  healthy: >-
    text('spec.mode') == 'sidecar' || (text('status.scale.statusReplicas') == '' ? text('status.version') != ''
    : text('status.scale.statusReplicas').split('/')[0] == text('status.scale.statusReplicas').split('/')[1])
  message: >-
    text('status.scale.statusReplicas') == '' ? '' : 'Ready: ' + text('status.scale.statusReplicas')
