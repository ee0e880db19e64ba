defaultNamespace: demo-chart
helm:
  values:
    greeting: Hello from a chart
correctDrift:
  enabled: true

# Fleet's manager picks a target by its selector. With `mooring pack`, use `--target production`.
targetCustomizations:
  - name: production
    clusterSelector:
      matchLabels:
        env: production
    helm:
      values:
        replicas: 3
