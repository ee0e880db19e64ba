- expect: Healthy
  apiVersion: zookeeper.pravega.io/v1
  kind: ZookeeperCluster
  status: {replicas: 3, readyReplicas: 3, conditions: [{type: PodsReady, status: 'True'}]}
