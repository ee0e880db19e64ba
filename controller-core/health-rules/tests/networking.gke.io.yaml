- expect: Progressing
  apiVersion: networking.gke.io/v1
  kind: ManagedCertificate
  status: {certificateStatus: Provisioning}
