- expect: Healthy
  apiVersion: notification.toolkit.fluxcd.io/v1beta3
  kind: Alert
- expect: Healthy
  apiVersion: source.toolkit.fluxcd.io/v1
  kind: HelmRepository
  spec: {type: oci}
- expect: Degraded
  apiVersion: helm.toolkit.fluxcd.io/v1
  kind: HelmRelease
  status:
    conditions:
    - {type: Reconciling, status: 'True', reason: ProgressingWithRetry}
    - {type: Ready, status: 'False', reason: UninstallSucceeded}
- expect: Progressing
  apiVersion: kustomize.toolkit.fluxcd.io/v1
  kind: Kustomization
  status: {conditions: [{type: Ready, status: 'False', reason: DependencyNotReady}]}
- expect: Progressing
  apiVersion: source.toolkit.fluxcd.io/v1
  kind: Bucket
  status: {conditions: [{type: Reconciling, status: 'True'}, {type: Ready, status: Unknown, reason: Progressing}]}
- expect: Suspended
  apiVersion: kustomize.toolkit.fluxcd.io/v1
  kind: Kustomization
  spec: {suspend: true}
  status: {conditions: [{type: Ready, status: 'True'}]}
