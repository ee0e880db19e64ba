# Flink operator
# A job that was asked to stop, and has, is as it should be.
- apiVersion: flink.apache.org/*
  kind: [FlinkDeployment, FlinkSessionJob]
  degraded: >-
    text('status.jobManagerDeploymentStatus') == 'ERROR' || text('status.jobStatus.state') in ['FAILED', 'FAILING']
    || text('status.lifecycleState') == 'FAILED' || (text('status.error') != ''
    && text('status.jobStatus.state') != 'RUNNING')
  healthy: >-
    text('status.jobStatus.state') in ['RUNNING', 'FINISHED', 'SUSPENDED']
    || (text('status.jobManagerDeploymentStatus') == 'READY' && text('status.jobStatus.state') == '')
