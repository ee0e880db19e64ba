# Volume snapshots
- apiVersion: snapshot.storage.k8s.io/*
  kind: [VolumeSnapshot, VolumeSnapshotContent]
  degraded: text('status.error.message') != '' && !flag('status.readyToUse')
  healthy: flag('status.readyToUse')
