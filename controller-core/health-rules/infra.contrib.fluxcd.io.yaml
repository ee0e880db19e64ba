# Tofu controller
- apiVersion: infra.contrib.fluxcd.io/*
  kind: Terraform
  otherwise: conventions
