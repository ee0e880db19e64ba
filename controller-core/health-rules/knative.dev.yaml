# Knative
# The operator's Ready is False for as long as it installs.
- apiVersion: operator.knative.dev/*
  kind: [KnativeServing, KnativeEventing]
  otherwise: conventions
# Elsewhere work in progress is Unknown, and False is a failure. Active is False at zero replicas.
- apiVersion: "*.knative.dev/*"
  kind: [Service, Configuration, Revision, Route, DomainMapping, Broker, Trigger, Channel, InMemoryChannel,
    KafkaChannel, Subscription, Sequence, Parallel, ApiServerSource, ContainerSource, KafkaSource, PingSource,
    SinkBinding, KafkaSink]
  degraded: condition('Ready') == 'False'
  healthy: condition('Ready') == 'True'
