# Pravega's ZooKeeper operator
- apiVersion: zookeeper.pravega.io/*
  kind: ZookeeperCluster
  progressing: condition('Upgrading') == 'True'
  otherwise: conventions
