defaultNamespace: demo-kustomize
kustomize:
  dir: production
correctDrift:
  enabled: true
