# GitOps Promoter
- apiVersion: promoter.argoproj.io/*
  kind: ChangeTransferPolicy
  progressing: condition('Ready') == 'True' && (text('status.active.dry.sha') != text('status.proposed.dry.sha'))
  degraded: condition('Ready') == 'False'
  otherwise: conventions
- apiVersion: promoter.argoproj.io/*
  kind: PromotionStrategy
  progressing: >-
    condition('Ready') == 'True' && items('status.environments').exists(e, e.active.dry.sha != e.proposed.dry.sha)
  degraded: condition('Ready') == 'False'
  otherwise: conventions
# One that selects no application can never report on a commit.
- apiVersion: promoter.argoproj.io/*
  kind: ArgoCDCommitStatus
  degraded: >-
    condition('Ready') == 'False' || (condition('Ready') == 'True'
    && size(items('status.applicationsSelected')) == 0)
    || items('status.applicationsSelected').exists(a, has(a.phase) && a.phase == 'failure')
  healthy: condition('Ready') == 'True' && items('status.applicationsSelected').all(a, a.phase == 'success')
# A gate reports a phase for itself, or for each environment.
- apiVersion: promoter.argoproj.io/*
  kind: "*"
  degraded: >-
    condition('Ready') == 'False' || text('status.phase') == 'failure'
    || items('status.environments').exists(e, has(e.phase) && e.phase == 'failure')
  healthy: >-
    condition('Ready') == 'True' && text('status.phase') != 'pending'
    && items('status.environments').all(e, !has(e.phase) || e.phase == 'success')
