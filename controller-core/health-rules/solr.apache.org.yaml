# Solr operator
- apiVersion: solr.apache.org/*
  kind: SolrCloud
  healthy: >-
    number('status.readyReplicas') >= number('spec.replicas')
    && number('status.readyReplicas') == number('status.replicas')
    && number('status.upToDateNodes') == number('status.replicas') && has(self.status)
