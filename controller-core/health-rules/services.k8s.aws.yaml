# AWS Controllers for Kubernetes
- apiVersion: services.k8s.aws/*
  kind: [FieldExport, IAMRoleSelector]
  healthy: "true"
- apiVersion: "*.services.k8s.aws/*"
  kind: "*"
  degraded: condition('ACK.Terminal') == 'True' || condition('ACK.Recoverable') == 'True'
  otherwise: conventions
