- expect: Healthy
  apiVersion: kiali.io/v1
  kind: Kiali
  status: {conditions: [{type: Running, status: 'True', reason: Successful}]}
- expect: Progressing
  apiVersion: kiali.io/v1
  kind: Kiali
  status: {conditions: [{type: Running, status: 'True', reason: Running}]}
