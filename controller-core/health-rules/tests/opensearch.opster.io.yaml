- expect: Degraded
  apiVersion: opensearch.opster.io/v1
  kind: OpenSearchCluster
  status: {phase: RUNNING, health: red}
