- expect: Degraded
  apiVersion: external-secrets.io/v1
  kind: ExternalSecret
  status: {conditions: [{type: Ready, status: 'False', reason: SecretSyncedError}]}
- expect: Healthy
  apiVersion: external-secrets.io/v1
  kind: ClusterSecretStore
  status: {conditions: [{type: Ready, status: 'True', reason: Valid}]}
