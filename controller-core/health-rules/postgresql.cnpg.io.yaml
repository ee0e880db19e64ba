# CloudNativePG
# Its phases are sentences.
- apiVersion: postgresql.cnpg.io/*
  kind: Cluster
  suspended: >-
    annotation('cnpg.io/hibernation') == 'on' || annotation('cnpg.io/reconciliationLoop') == 'disabled'
    || text('status.phase') in ['Waiting for user action', 'Cluster upgrade delayed']
  degraded: text('status.phase').matches('(?i)unrecoverable|cannot|unable|invalid|not enough|failing over')
  healthy: text('status.phase') == 'Cluster in healthy state'
  message: >-
    text('status.phaseReason') == '' ? text('status.phase')
    : text('status.phase') + ': ' + text('status.phaseReason')
- apiVersion: postgresql.cnpg.io/*
  kind: [Database, Publication, Subscription]
  degraded: has(status.applied) && !status.applied
  healthy: flag('status.applied')
- apiVersion: postgresql.cnpg.io/*
  kind: Backup
  degraded: text('status.phase') in ['failed', 'walArchivingFailing']
  healthy: text('status.phase') == 'completed'
