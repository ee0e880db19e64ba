# Koperator
- apiVersion: kafka.banzaicloud.io/*
  kind: KafkaCluster
  degraded: >-
    text('status.state') == 'ClusterRunning'
    && items('status.brokersState').exists(b, b.configurationState != 'ConfigInSync')
  healthy: text('status.state') == 'ClusterRunning'
