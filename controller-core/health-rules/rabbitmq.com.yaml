# RabbitMQ's cluster and topology operators
- apiVersion: rabbitmq.com/*
  kind: RabbitmqCluster
  degraded: condition('ReconcileSuccess') == 'False'
  healthy: condition('AllReplicasReady') == 'True' && condition('ClusterAvailable') == 'True'
- apiVersion: rabbitmq.com/*
  kind: "*"
  degraded: condition('Ready') == 'False'
  otherwise: conventions
