# Trident
- apiVersion: trident.netapp.io/*
  kind: TridentBackendConfig
  degraded: text('status.lastOperationStatus') == 'Failed' || text('status.phase') == 'Lost'
  healthy: text('status.phase') == 'Bound' && text('status.lastOperationStatus') == 'Success'
- apiVersion: trident.netapp.io/*
  kind: TridentOrchestrator
  otherwise: conventions
