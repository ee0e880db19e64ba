# Flux Operator
- apiVersion: fluxcd.controlplane.io/*
  kind: [FluxInstance, ResourceSet, ResourceSetInputProvider]
  suspended: annotation('fluxcd.controlplane.io/reconcile') == 'disabled'
  otherwise: conventions
