- expect: Degraded
  apiVersion: policy.open-cluster-management.io/v1
  kind: Policy
  status: {compliant: NonCompliant}
