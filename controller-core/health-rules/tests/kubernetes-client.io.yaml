- expect: Healthy
  apiVersion: kubernetes-client.io/v1
  kind: ExternalSecret
  status: {status: SUCCESS}
