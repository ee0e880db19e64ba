# Karmada
# The health of a kind that Karmada cannot interpret is Unknown.
- apiVersion: work.karmada.io/*
  kind: [ResourceBinding, ClusterResourceBinding]
  degraded: items('status.aggregatedStatus').exists(s, has(s.health) && s.health == 'Unhealthy')
  healthy: condition('FullyApplied') == 'True'
