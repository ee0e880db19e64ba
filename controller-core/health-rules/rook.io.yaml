# Rook
- apiVersion: ceph.rook.io/*
  kind: CephCluster
  degraded: text('status.ceph.health') in ['HEALTH_ERR', 'HEALTH_WARN']
  healthy: text('status.ceph.health') == 'HEALTH_OK' && text('status.phase') in ['Ready', 'Connected']
  otherwise: conventions
- apiVersion: ceph.rook.io/*
  kind: [CephBlockPool, CephBlockPoolRadosNamespace, CephFilesystem, CephFilesystemSubVolumeGroup, CephObjectStore,
    CephObjectStoreUser, CephObjectRealm, CephObjectZone, CephObjectZoneGroup, CephNFS, CephClient, CephRBDMirror]
  otherwise: conventions
- apiVersion: cassandra.rook.io/*
  kind: Cluster
  healthy: size(items('status.racks')) > 0 && items('status.racks').all(rack, rack.readyMembers == rack.members)
