- expect: Progressing
  apiVersion: kafka.banzaicloud.io/v1
  kind: KafkaCluster
  status: {state: ClusterRollingUpgrading}
