- expect: Progressing
  apiVersion: apps.3scale.net/v1
  kind: APIManager
  status: {deployments: {starting: [backend]}, conditions: [{type: Available, status: 'False'}]}
- expect: Healthy
  apiVersion: capabilities.3scale.net/v1
  kind: Backend
  status: {conditions: [{type: Synced, status: 'True'}]}
- expect: Degraded
  apiVersion: capabilities.3scale.net/v1
  kind: Backend
  status: {conditions: [{type: Invalid, status: 'True'}]}
