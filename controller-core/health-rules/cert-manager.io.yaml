# cert-manager
# A renewal leaves Ready True. Without a usable certificate, Ready is False for as long as one is being issued.
- apiVersion: cert-manager.io/*
  kind: Certificate
  progressing: condition('Ready') != 'True' && condition('Issuing') == 'True'
  degraded: condition('Ready') == 'False' && !(reason('Ready') in ['InProgress', 'Pending'])
  healthy: condition('Ready') == 'True'
- apiVersion: cert-manager.io/*
  kind: [Issuer, ClusterIssuer]
  degraded: condition('Ready') == 'False'
  healthy: condition('Ready') == 'True'
- apiVersion: "*.cert-manager.io/*"
  kind: [CertificateRequest, CertificateRequestPolicy, Order, Challenge, Bundle]
  otherwise: conventions
