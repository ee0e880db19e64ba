- expect: Healthy
  apiVersion: cluster.redpanda.com/v1
  kind: Redpanda
  status: {conditions: [{type: Ready, status: 'True'}]}
