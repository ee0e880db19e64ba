# Grafana organisation operator
- apiVersion: grafana-org-operator.kubitus-project.gitlab.io/*
  kind: "*"
  degraded: condition('Ready') == 'False'
  otherwise: conventions
