- expect: Degraded
  apiVersion: k8s.mariadb.com/v1
  kind: SqlJob
  status: {conditions: [{type: Complete, status: 'False', reason: JobFailed}]}
