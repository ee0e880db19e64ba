# Confluent for Kubernetes
- apiVersion: platform.confluent.io/*
  kind: Connector
  degraded: number('status.failedTasksCount') > 0 || text('status.connectorState') == 'FAILED'
  otherwise: conventions
- apiVersion: platform.confluent.io/*
  kind: [Connect, ControlCenter, Kafka, KafkaRestProxy, KafkaTopic, KRaftController, KsqlDB, Schema, SchemaRegistry,
    Zookeeper]
  progressing: text('status.phase') == 'PROVISIONING'
  otherwise: conventions
