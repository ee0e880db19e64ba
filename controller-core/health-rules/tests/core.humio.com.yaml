- expect: Healthy
  apiVersion: core.humio.com/v1
  kind: HumioCluster
  status: {state: Running}
- expect: Degraded
  apiVersion: core.humio.com/v1
  kind: HumioAlert
  status: {state: ConfigError}
