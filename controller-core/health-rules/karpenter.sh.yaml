# Karpenter
- apiVersion: karpenter.sh/*
  kind: [NodePool, NodeClaim]
  degraded: condition('Ready') == 'False' || condition('Launched') == 'False' || condition('Registered') == 'False'
  healthy: condition('Ready') == 'True'
