# Rancher. These add to Fleet's own reading of its conditions.
- apiVersion: fleet.cattle.io/*
  kind: [GitRepo, HelmOp, Bundle]
  suspended: flag('spec.paused')
  degraded: number('status.summary.errApplied') > 0
  otherwise: conventions
- apiVersion: upgrade.cattle.io/*
  kind: Plan
  progressing: size(items('status.applying')) > 0 && reason('Complete') != 'JobFailed'
  degraded: >-
    condition('Validated') == 'False' || condition('LatestResolved') == 'False' || reason('Complete') == 'JobFailed'
  otherwise: conventions
- apiVersion: catalog.cattle.io/*
  kind: App
  progressing: text('status.summary.state').startsWith('pending-')
  degraded: text('status.summary.state') == 'failed'
  otherwise: conventions
