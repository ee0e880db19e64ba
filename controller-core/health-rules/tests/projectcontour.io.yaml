- expect: Degraded
  apiVersion: projectcontour.io/v1
  kind: HTTPProxy
  status: {currentStatus: orphaned, conditions: [{type: Valid, status: 'False'}]}
- expect: Progressing
  apiVersion: projectcontour.io/v1
  kind: HTTPProxy
  status: {currentStatus: NotReconciled}
