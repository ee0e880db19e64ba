# Gardener
# Gardener sums up a Shoot's conditions and last operation in a label.
- apiVersion: core.gardener.cloud/*
  kind: Shoot
  suspended: flag('status.hibernated')
  degraded: label('shoot.gardener.cloud/status') == 'unhealthy'
  healthy: label('shoot.gardener.cloud/status') == 'healthy'
