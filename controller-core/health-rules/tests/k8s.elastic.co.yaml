- expect: Healthy
  apiVersion: elasticsearch.k8s.elastic.co/v1
  kind: Elasticsearch
  spec: {nodeSets: [{count: 1}]}
  status: {phase: Ready, health: yellow, availableNodes: 1}
- expect: Progressing
  apiVersion: elasticsearch.k8s.elastic.co/v1
  kind: Elasticsearch
  spec: {nodeSets: [{count: 2}, {count: 2}]}
  status: {phase: Ready, health: green, availableNodes: 3}
- expect: Degraded
  apiVersion: kibana.k8s.elastic.co/v1
  kind: Kibana
  status: {health: red}
