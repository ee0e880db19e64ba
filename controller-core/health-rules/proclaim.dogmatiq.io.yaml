# Proclaim
- apiVersion: proclaim.dogmatiq.io/*
  kind: DNSSDServiceInstance
  healthy: condition('Discoverable') == 'True' && condition('Advertised') != 'False'
  otherwise: conventions
