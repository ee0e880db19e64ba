- expect: Progressing
  apiVersion: opentelemetry.io/v1
  kind: OpenTelemetryCollector
  status: {scale: {statusReplicas: 1/3}}
- expect: Healthy
  apiVersion: opentelemetry.io/v1
  kind: OpenTelemetryCollector
  status: {scale: {statusReplicas: 3/3}}
