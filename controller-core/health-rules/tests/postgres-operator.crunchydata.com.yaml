- expect: Progressing
  apiVersion: postgres-operator.crunchydata.com/v1
  kind: PostgresCluster
  status: {instances: [{replicas: 2, readyReplicas: 1}]}
