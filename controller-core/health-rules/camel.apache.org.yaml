# Camel K
- apiVersion: camel.apache.org/*
  kind: [Integration, IntegrationKit, IntegrationPlatform, Pipe, KameletBinding]
  otherwise: conventions
