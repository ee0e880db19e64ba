# Kubernetes External Secrets
- apiVersion: kubernetes-client.io/*
  kind: ExternalSecret
  otherwise: conventions
