# MinIO operator
- apiVersion: minio.min.io/*
  kind: Tenant
  degraded: >-
    text('status.currentState').matches('(?i)not controlled|already exists|not set properly|different versions|not allowed')
    || (text('status.currentState') == 'Initialized' && text('status.healthStatus') == 'red')
  healthy: text('status.currentState') == 'Initialized'
  message: text('status.currentState')
