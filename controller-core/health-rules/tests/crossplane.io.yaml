- expect: Healthy
  apiVersion: helm.crossplane.io/v1
  kind: ProviderConfig
- expect: Healthy
  apiVersion: apiextensions.crossplane.io/v1
  kind: CompositeResourceDefinition
  status: {conditions: [{type: Established, status: 'True'}]}
- expect: Degraded
  apiVersion: pkg.crossplane.io/v1
  kind: Function
  status:
    conditions:
    - {type: Installed, status: 'True'}
    - {type: Healthy, status: 'False', reason: UnhealthyPackageRevision}
- expect: Degraded
  apiVersion: ec2.aws.crossplane.io/v1
  kind: VPC
  status: {conditions: [{type: Ready, status: 'True'}, {type: Synced, status: 'False', reason: ReconcileError}]}
- expect: Suspended
  apiVersion: ec2.aws.crossplane.io/v1
  kind: VPC
  status: {conditions: [{type: Ready, status: 'True'}, {type: Synced, status: 'False', reason: ReconcilePaused}]}
- expect: Progressing
  apiVersion: ec2.aws.crossplane.io/v1
  kind: VPC
  status: {conditions: [{type: Ready, status: 'False', reason: Creating}, {type: Synced, status: 'True'}]}
