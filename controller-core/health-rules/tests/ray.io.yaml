- expect: Healthy
  apiVersion: ray.io/v1
  kind: RayCluster
  status: {state: ready}
