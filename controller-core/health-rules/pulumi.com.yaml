# Pulumi
- apiVersion: pulumi.com/*
  kind: Stack
  otherwise: conventions
