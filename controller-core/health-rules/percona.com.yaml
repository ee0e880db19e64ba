# Percona's operators
- apiVersion: "*.percona.com/*"
  kind: [PerconaXtraDBCluster, PerconaServerMongoDB, PerconaServerMySQL, PerconaPGCluster]
  suspended: text('status.state') == 'paused'
  degraded: text('status.state') == 'error'
  healthy: text('status.state') == 'ready'
