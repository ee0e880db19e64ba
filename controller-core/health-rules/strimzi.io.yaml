# Strimzi
- apiVersion: kafka.strimzi.io/*
  kind: [Kafka, KafkaBridge, KafkaConnect, KafkaConnector, KafkaMirrorMaker, KafkaMirrorMaker2, KafkaTopic, KafkaUser]
  otherwise: conventions
