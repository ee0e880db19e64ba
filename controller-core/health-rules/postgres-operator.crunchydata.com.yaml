# Crunchy's Postgres operator
- apiVersion: postgres-operator.crunchydata.com/*
  kind: PostgresCluster
  suspended: flag('spec.shutdown') || flag('spec.paused')
  healthy: >-
    size(items('status.instances')) > 0 && items('status.instances').all(set, has(set.readyReplicas)
    && set.readyReplicas == set.replicas)
