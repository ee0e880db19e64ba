# OpenSearch operator
- apiVersion: opensearch.opster.io/*
  kind: OpenSearchCluster
  healthy: >-
    text('status.phase') == 'RUNNING' && text('status.health') == 'yellow' && number('status.availableNodes') == 1
  otherwise: conventions
