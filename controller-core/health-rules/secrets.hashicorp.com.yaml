# Vault Secrets Operator
- apiVersion: secrets.hashicorp.com/*
  kind: [VaultAuth, VaultConnection, VaultPKISecret]
  degraded: has(status.valid) && !status.valid
  healthy: flag('status.valid')
  otherwise: conventions
