- expect: Healthy
  apiVersion: solr.apache.org/v1
  kind: SolrCloud
  spec: {replicas: 3}
  status: {replicas: 3, readyReplicas: 3, upToDateNodes: 3}
