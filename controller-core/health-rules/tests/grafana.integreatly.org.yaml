- expect: Degraded
  apiVersion: grafana.integreatly.org/v1
  kind: Grafana
  status: {stage: deployment, stageStatus: failed}
- expect: Healthy
  apiVersion: grafana.integreatly.org/v1
  kind: GrafanaDashboard
  status: {conditions: [{type: DashboardSynchronized, status: 'True'}]}
- expect: Degraded
  apiVersion: grafana.integreatly.org/v1
  kind: GrafanaFolder
  status: {NoMatchingInstances: true}
