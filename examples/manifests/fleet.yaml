# Every other YAML file in this folder is deployed as it is.
defaultNamespace: demo
correctDrift:
  enabled: true
