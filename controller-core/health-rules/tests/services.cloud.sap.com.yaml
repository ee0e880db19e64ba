- expect: Degraded
  apiVersion: services.cloud.sap.com/v1
  kind: ServiceInstance
  status: {conditions: [{type: Failed, status: 'True'}]}
