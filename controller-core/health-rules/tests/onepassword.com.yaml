- expect: Degraded
  apiVersion: onepassword.com/v1
  kind: OnePasswordItem
  status: {conditions: [{type: Ready, status: 'False'}]}
