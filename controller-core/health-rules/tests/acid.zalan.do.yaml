- expect: Progressing
  apiVersion: acid.zalan.do/v1
  kind: postgresql
  status: {PostgresClusterStatus: Creating}
- expect: Degraded
  apiVersion: acid.zalan.do/v1
  kind: postgresql
  status: {PostgresClusterStatus: SyncFailed}
