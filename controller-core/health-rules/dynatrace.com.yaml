# Dynatrace
- apiVersion: dynatrace.com/*
  kind: [DynaKube, EdgeConnect]
  otherwise: conventions
