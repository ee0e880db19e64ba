- expect: Healthy
  apiVersion: clickhouse.altinity.com/v1
  kind: ClickHouseInstallation
  status: {status: Completed}
- expect: Degraded
  apiVersion: clickhouse.altinity.com/v1
  kind: ClickHouseInstallation
  status: {status: Aborted}
