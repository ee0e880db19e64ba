# Flux
# No controller reports on these.
- apiVersion: notification.toolkit.fluxcd.io/v1beta3
  kind: [Alert, Provider]
  suspended: flag('spec.suspend')
  healthy: "true"
- apiVersion: source.toolkit.fluxcd.io/*
  kind: HelmRepository
  suspended: flag('spec.suspend')
  degraded: condition('Ready') == 'False' && reason('Ready') != 'Progressing'
  healthy: text('spec.type') == 'oci' || (condition('Ready') == 'True' && condition('Reconciling') != 'True')
- apiVersion: "*.toolkit.fluxcd.io/*"
  kind: "*"
  suspended: flag('spec.suspend')
  degraded: condition('Ready') == 'False' && !(reason('Ready') in ['Progressing', 'DependencyNotReady'])
  otherwise: conventions
