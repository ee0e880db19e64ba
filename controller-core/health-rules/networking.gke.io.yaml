# GKE's managed certificates
- apiVersion: networking.gke.io/*
  kind: ManagedCertificate
  degraded: items('status.domainStatus').exists(d, d.status.startsWith('Failed'))
  otherwise: conventions
