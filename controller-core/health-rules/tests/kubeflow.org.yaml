- expect: Healthy
  apiVersion: kubeflow.org/v1
  kind: TFJob
  status:
    conditions:
    - {type: Created, status: 'True'}
    - {type: Running, status: 'False'}
    - {type: Succeeded, status: 'True'}
