- expect: Degraded
  apiVersion: secrets.hashicorp.com/v1
  kind: VaultAuth
  status: {valid: false}
