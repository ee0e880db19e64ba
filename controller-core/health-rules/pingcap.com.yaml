# TiDB operator
- apiVersion: pingcap.com/*
  kind: TidbCluster
  otherwise: conventions
