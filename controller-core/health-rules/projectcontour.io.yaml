# Contour
# A proxy still serves its own routes while one that it includes is absent.
- apiVersion: projectcontour.io/*
  kind: [HTTPProxy, ExtensionService]
  healthy: >-
    condition('Valid') == 'False' && items('status.conditions').all(c, has(c.errors)
    && c.errors.all(e, e.reason == 'IncludeNotFound'))
  otherwise: conventions
