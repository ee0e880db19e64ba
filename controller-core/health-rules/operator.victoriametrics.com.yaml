# VictoriaMetrics
- apiVersion: operator.victoriametrics.com/*
  kind: [VMAgent, VMAlert, VMAlertmanager, VMAuth, VMCluster, VMSingle, VMAnomaly, VLogs, VLSingle, VLCluster,
    VLAgent, VTSingle, VTCluster]
  otherwise: conventions
