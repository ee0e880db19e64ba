# Google's Config Connector
- apiVersion: core.cnrm.cloud.google.com/*
  kind: [ConfigConnector, ConfigConnectorContext]
  degraded: has(status.healthy) && !status.healthy
  healthy: flag('status.healthy')
# Nothing is done about an object until those that it refers to are ready.
- apiVersion: "*.cnrm.cloud.google.com/*"
  kind: "*"
  suspended: reason('Ready') in ['DependencyNotReady', 'DependencyNotFound']
  otherwise: conventions
