- expect: Progressing
  apiVersion: kafka.strimzi.io/v1
  kind: Kafka
  status: {conditions: [{type: NotReady, status: 'True', reason: Creating}]}
- expect: Degraded
  apiVersion: kafka.strimzi.io/v1
  kind: KafkaTopic
  status: {conditions: [{type: NotReady, status: 'True', reason: InvalidRequestException}]}
- expect: Suspended
  apiVersion: kafka.strimzi.io/v1
  kind: Kafka
  status: {conditions: [{type: ReconciliationPaused, status: 'True'}]}
- expect: Healthy
  apiVersion: kafka.strimzi.io/v1
  kind: Kafka
  status: {conditions: [{type: Warning, status: 'True'}, {type: Ready, status: 'True'}]}
