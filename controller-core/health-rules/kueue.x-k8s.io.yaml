# Kueue
- apiVersion: kueue.x-k8s.io/*
  kind: [ClusterQueue, LocalQueue, AdmissionCheck]
  suspended: reason('Active') == 'Stopped'
  degraded: condition('Active') == 'False'
  healthy: condition('Active') == 'True'
