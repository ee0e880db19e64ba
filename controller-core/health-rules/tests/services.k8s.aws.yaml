- expect: Healthy
  apiVersion: services.k8s.aws/v1
  kind: FieldExport
- expect: Degraded
  apiVersion: sqs.services.k8s.aws/v1
  kind: Queue
  status: {conditions: [{type: ACK.Terminal, status: 'True'}]}
- expect: Progressing
  apiVersion: sqs.services.k8s.aws/v1
  kind: Queue
  status: {conditions: [{type: ACK.ResourceSynced, status: 'False'}]}
