- expect: Degraded
  apiVersion: bitnami.com/v1
  kind: SealedSecret
  status: {conditions: [{type: Synced, status: 'False'}]}
