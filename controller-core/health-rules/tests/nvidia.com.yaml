- expect: Progressing
  apiVersion: nvidia.com/v1
  kind: ClusterPolicy
  status: {state: notReady}
