- expect: Healthy
  apiVersion: proclaim.dogmatiq.io/v1
  kind: DNSSDServiceInstance
  status: {conditions: [{type: Advertised, status: 'True'}, {type: Discoverable, status: 'True'}]}
