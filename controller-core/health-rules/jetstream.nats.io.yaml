# NATS JetStream
- apiVersion: jetstream.nats.io/*
  kind: [Stream, Consumer, KeyValue, ObjectStore]
  otherwise: conventions
