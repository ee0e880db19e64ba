- expect: Progressing
  apiVersion: pxc.percona.com/v1
  kind: PerconaXtraDBCluster
  status: {state: initializing}
- expect: Degraded
  apiVersion: psmdb.percona.com/v1
  kind: PerconaServerMongoDB
  status: {state: error}
