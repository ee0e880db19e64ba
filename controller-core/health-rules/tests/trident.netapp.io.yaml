- expect: Degraded
  apiVersion: trident.netapp.io/v1
  kind: TridentBackendConfig
  status: {phase: Bound, lastOperationStatus: Failed}
- expect: Degraded
  apiVersion: trident.netapp.io/v1
  kind: TridentOrchestrator
  status: {status: Failed}
