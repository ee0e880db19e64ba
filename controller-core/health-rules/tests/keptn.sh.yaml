- expect: Degraded
  apiVersion: lifecycle.keptn.sh/v1
  kind: KeptnAppVersion
  status: {status: Failed}
- expect: Degraded
  apiVersion: metrics.keptn.sh/v1
  kind: Analysis
  status: {state: Completed, pass: false}
- expect: Healthy
  apiVersion: metrics.keptn.sh/v1
  kind: KeptnMetric
  status: {value: '3'}
