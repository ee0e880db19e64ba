# Elastic Cloud on Kubernetes
# Yellow is where a cluster of one node stays, with no place for its replicas.
- apiVersion: elasticsearch.k8s.elastic.co/*
  kind: Elasticsearch
  progressing: text('status.phase') in ['ApplyingChanges', 'MigratingData']
  degraded: text('status.phase') in ['Invalid', 'Stalled'] || text('status.health') == 'red'
  healthy: >-
    (text('status.health') == 'green' || (text('status.health') == 'yellow' && number('status.availableNodes') == 1))
    && number('status.availableNodes') >= sum(items('spec.nodeSets').map(set, has(set.count) ? set.count : 0))
- apiVersion: "*.k8s.elastic.co/*"
  kind: [Kibana, ApmServer, Agent, Beat, EnterpriseSearch, ElasticMapsServer, Logstash]
  otherwise: conventions
