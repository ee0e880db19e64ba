# OpenShift Data Foundation
- apiVersion: ocs.openshift.io/*
  kind: StorageCluster
  otherwise: conventions
