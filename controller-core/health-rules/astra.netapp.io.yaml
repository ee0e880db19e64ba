# Astra Control
- apiVersion: astra.netapp.io/*
  kind: Schedule
  healthy: "true"
- apiVersion: astra.netapp.io/*
  kind: [Backup, Snapshot, ResourceBackup, ResticVolumeBackup, ExecHooksRun, BackupRestore, SnapshotRestore]
  degraded: text('status.state') in ['Failed', 'Error']
  healthy: text('status.state') == 'Completed'
- apiVersion: astra.netapp.io/*
  kind: [AppVault, Application, ExecHook]
  otherwise: conventions
