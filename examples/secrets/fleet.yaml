# login.yaml is encrypted for a key that nobody has. docs/secrets.md shows how to replace it with your own.
defaultNamespace: demo-secrets
correctDrift:
  enabled: true
