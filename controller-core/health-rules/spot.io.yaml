# Ocean CD
- apiVersion: spot.io/*
  kind: SpotDeployment
  otherwise: conventions
