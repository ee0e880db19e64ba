- expect: Healthy
  apiVersion: astra.netapp.io/v1
  kind: Schedule
- expect: Progressing
  apiVersion: astra.netapp.io/v1
  kind: Backup
  status: {state: Running}
- expect: Degraded
  apiVersion: astra.netapp.io/v1
  kind: AppVault
  status: {state: error}
