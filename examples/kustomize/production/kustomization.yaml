resources:
  - ../base
replicas:
  - name: web
    count: 2
configMapGenerator:
  - name: web-settings
    behavior: merge
    literals:
      - greeting=Hello from kustomize
