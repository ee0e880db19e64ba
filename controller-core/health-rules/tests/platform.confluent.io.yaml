- expect: Degraded
  apiVersion: platform.confluent.io/v1
  kind: Connector
  status: {state: CREATED, failedTasksCount: 2}
- expect: Healthy
  apiVersion: platform.confluent.io/v1
  kind: Connect
  status: {phase: RUNNING}
