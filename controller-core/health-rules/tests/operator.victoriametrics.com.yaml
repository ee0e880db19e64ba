- expect: Progressing
  apiVersion: operator.victoriametrics.com/v1
  kind: VMAgent
  status: {updateStatus: expanding}
- expect: Degraded
  apiVersion: operator.victoriametrics.com/v1
  kind: VMAgent
  status: {updateStatus: failed}
