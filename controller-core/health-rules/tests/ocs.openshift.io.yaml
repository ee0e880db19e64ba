- expect: Degraded
  apiVersion: ocs.openshift.io/v1
  kind: StorageCluster
  status: {conditions: [{type: Available, status: 'True'}, {type: Degraded, status: 'True'}]}
