- expect: Progressing
  apiVersion: pingcap.com/v1
  kind: TidbCluster
  status: {conditions: [{type: Ready, status: 'False', reason: TiKVStoreNotUp}]}
