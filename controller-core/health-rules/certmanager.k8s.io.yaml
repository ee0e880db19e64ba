# cert-manager before 0.11
- apiVersion: certmanager.k8s.io/*
  kind: [Certificate, Issuer, ClusterIssuer]
  degraded: condition('Ready') == 'False'
  healthy: condition('Ready') == 'True'
