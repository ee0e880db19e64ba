- expect: Healthy
  apiVersion: datadoghq.com/v1
  kind: DatadogMetric
  status: {conditions: [{type: Active, status: 'False'}, {type: Valid, status: 'True'}]}
