- expect: Progressing
  apiVersion: sparkoperator.k8s.io/v1
  kind: SparkApplication
  status: {applicationState: {state: SUBMITTED}}
- expect: Degraded
  apiVersion: sparkoperator.k8s.io/v1
  kind: ScheduledSparkApplication
  status: {scheduleState: FailedValidation}
