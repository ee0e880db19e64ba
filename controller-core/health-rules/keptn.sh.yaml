# Keptn
- apiVersion: lifecycle.keptn.sh/*
  kind: [KeptnTask, KeptnEvaluation, KeptnAppVersion, KeptnWorkloadInstance, KeptnWorkloadVersion]
  otherwise: conventions
- apiVersion: metrics.keptn.sh/*
  kind: Analysis
  degraded: text('status.state') == 'Completed' && !flag('status.pass') && !flag('status.warning')
  healthy: text('status.state') == 'Completed'
- apiVersion: metrics.keptn.sh/*
  kind: KeptnMetric
  degraded: text('status.errMsg') != ''
  healthy: text('status.value') != ''
