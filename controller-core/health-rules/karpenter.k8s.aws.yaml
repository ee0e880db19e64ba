# Karpenter's provider for AWS
- apiVersion: karpenter.k8s.aws/*
  kind: EC2NodeClass
  degraded: condition('Ready') == 'False'
  otherwise: conventions
