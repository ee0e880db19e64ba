# Kyverno
- apiVersion: kyverno.io/*
  kind: [Policy, ClusterPolicy]
  otherwise: conventions
