# Seldon Core
- apiVersion: machinelearning.seldon.io/*
  kind: SeldonDeployment
  otherwise: conventions
