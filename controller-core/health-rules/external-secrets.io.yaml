# External Secrets
- apiVersion: external-secrets.io/*
  kind: [ExternalSecret, ClusterExternalSecret, PushSecret, ClusterPushSecret, SecretStore, ClusterSecretStore]
  degraded: condition('Ready') == 'False' || condition('PartiallyReady') == 'True'
  otherwise: conventions
