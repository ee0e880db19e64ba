- expect: Healthy
  apiVersion: core.gardener.cloud/v1
  kind: Shoot
  metadata: {labels: {shoot.gardener.cloud/status: healthy}}
