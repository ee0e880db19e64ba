# Redpanda
- apiVersion: cluster.redpanda.com/*
  kind: [Redpanda, Topic, User, Schema]
  otherwise: conventions
