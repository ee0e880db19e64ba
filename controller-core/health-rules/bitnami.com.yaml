# Sealed Secrets
- apiVersion: bitnami.com/*
  kind: SealedSecret
  otherwise: conventions
