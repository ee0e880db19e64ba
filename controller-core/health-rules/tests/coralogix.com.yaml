- expect: Healthy
  apiVersion: coralogix.com/v1
  kind: Dashboard
  status: {conditions: [{type: RemoteSynced, status: 'True'}]}
