# KubeRay
- apiVersion: ray.io/*
  kind: [RayCluster, RayService]
  otherwise: conventions
