- expect: Degraded
  apiVersion: velero.io/v1
  kind: BackupStorageLocation
  status: {phase: Unavailable}
- expect: Degraded
  apiVersion: velero.io/v1
  kind: Backup
  status: {phase: PartiallyFailed}
- expect: Healthy
  apiVersion: velero.io/v1
  kind: Schedule
  status: {phase: Enabled}
