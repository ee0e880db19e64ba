- expect: Degraded
  apiVersion: grafana-org-operator.kubitus-project.gitlab.io/v1
  kind: GrafanaInstance
  status: {conditions: [{type: Ready, status: 'False'}]}
