- expect: Healthy
  apiVersion: minio.min.io/v1
  kind: Tenant
  status: {currentState: Initialized, healthStatus: green}
- expect: Progressing
  apiVersion: minio.min.io/v1
  kind: Tenant
  status: {currentState: Restarting MinIO}
