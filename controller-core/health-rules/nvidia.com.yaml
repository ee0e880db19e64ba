# NVIDIA's GPU operator
- apiVersion: nvidia.com/*
  kind: [ClusterPolicy, NVIDIADriver]
  otherwise: conventions
