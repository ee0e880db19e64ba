- expect: Healthy
  apiVersion: aws.upbound.io/v1
  kind: ProviderConfig
- expect: Degraded
  apiVersion: s3.aws.upbound.io/v1
  kind: Bucket
  status:
    conditions:
    - {type: Ready, status: 'False', reason: Creating}
    - {type: Synced, status: 'True'}
    - {type: LastAsyncOperation, status: 'False', reason: ApplyFailure}
