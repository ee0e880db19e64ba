# NGINX Ingress Controller
- apiVersion: k8s.nginx.org/*
  kind: [VirtualServer, VirtualServerRoute, TransportServer, Policy]
  otherwise: conventions
