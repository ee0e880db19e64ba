# Velero
- apiVersion: velero.io/*
  kind: BackupStorageLocation
  degraded: text('status.phase') == 'Unavailable'
  otherwise: conventions
- apiVersion: velero.io/*
  kind: [Backup, Restore, Schedule]
  healthy: text('status.phase') == 'Enabled' && !flag('spec.paused')
  otherwise: conventions
