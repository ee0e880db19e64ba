- expect: Healthy
  apiVersion: ceph.rook.io/v1
  kind: CephCluster
  status: {phase: Connected, ceph: {health: HEALTH_OK}}
- expect: Degraded
  apiVersion: ceph.rook.io/v1
  kind: CephCluster
  status: {phase: Ready, ceph: {health: HEALTH_ERR}}
- expect: Degraded
  apiVersion: ceph.rook.io/v1
  kind: CephBlockPool
  status: {phase: Failure}
- expect: Healthy
  apiVersion: cassandra.rook.io/v1
  kind: Cluster
  status: {racks: {a: {members: 2, readyMembers: 2}}}
