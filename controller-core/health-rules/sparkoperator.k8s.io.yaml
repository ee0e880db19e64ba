# Spark operator
- apiVersion: sparkoperator.k8s.io/*
  kind: SparkApplication
  suspended: text('status.applicationState.state') == 'SUSPENDED'
  degraded: text('status.applicationState.state') in ['FAILED', 'SUBMISSION_FAILED']
  healthy: text('status.applicationState.state') in ['RUNNING', 'COMPLETED']
  message: text('status.applicationState.errorMessage')
- apiVersion: sparkoperator.k8s.io/*
  kind: ScheduledSparkApplication
  healthy: text('status.scheduleState') == 'Scheduled' && !flag('spec.suspend')
  otherwise: conventions
