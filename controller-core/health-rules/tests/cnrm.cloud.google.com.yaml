- expect: Healthy
  apiVersion: core.cnrm.cloud.google.com/v1
  kind: ConfigConnector
  status: {healthy: true}
- expect: Progressing
  apiVersion: storage.cnrm.cloud.google.com/v1
  kind: StorageBucket
  status: {conditions: [{type: Ready, status: 'False', reason: Updating}]}
