resources:
  - deployment.yaml
  - service.yaml
# The ConfigMap's name gets a hash, so a new greeting restarts the pods.
configMapGenerator:
  - name: web-settings
    literals:
      - greeting=Hello from the base
