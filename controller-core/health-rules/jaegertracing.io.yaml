# Jaeger
- apiVersion: jaegertracing.io/*
  kind: Jaeger
  otherwise: conventions
