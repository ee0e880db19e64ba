- expect: Degraded
  apiVersion: resources.azure.com/v1
  kind: ResourceGroup
  status: {conditions: [{type: Ready, status: 'False', severity: Error, reason: BadRequest}]}
- expect: Healthy
  apiVersion: resources.azure.com/v1
  kind: ResourceGroup
  status: {conditions: [{type: Ready, status: 'True', reason: Succeeded}]}
