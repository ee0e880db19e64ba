- expect: Progressing
  apiVersion: rabbitmq.com/v1
  kind: RabbitmqCluster
  status: {conditions: [{type: AllReplicasReady, status: 'False'}, {type: ClusterAvailable, status: 'True'}]}
- expect: Healthy
  apiVersion: rabbitmq.com/v1
  kind: Federation
  status: {conditions: [{type: Ready, status: 'True'}]}
