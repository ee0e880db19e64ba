- expect: Progressing
  apiVersion: microgateway.airlock.com/v1
  kind: AccessControlPolicy
