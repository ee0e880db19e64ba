- expect: Degraded
  apiVersion: k8s.nginx.org/v1
  kind: VirtualServer
  status: {state: Invalid}
