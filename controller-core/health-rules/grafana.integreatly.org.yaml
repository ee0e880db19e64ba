# Grafana Operator
- apiVersion: grafana.integreatly.org/*
  kind: Grafana
  healthy: text('status.stage') == 'complete' && text('status.stageStatus') == 'success'
  degraded: text('status.stageStatus') == 'failed'
  otherwise: conventions
- apiVersion: grafana.integreatly.org/*
  kind: "*"
  degraded: >-
    flag('status.NoMatchingInstances') || condition('NoMatchingInstance') == 'True'
    || text('status.lastMessage') != '' || items('status.conditions').exists(c, c.type.endsWith('Synchronized')
    && c.status == 'False')
  healthy: size(items('status.conditions')) == 0 && (text('status.hash') != '' || text('status.uid') != '')
  otherwise: conventions
