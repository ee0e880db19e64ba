# Operator Lifecycle Manager
# An upgrade that awaits approval leaves the installed version running.
- apiVersion: operators.coreos.com/*
  kind: Subscription
  degraded: >-
    ['CatalogSourcesUnhealthy', 'ResolutionFailed', 'InstallPlanFailed', 'BundleUnpackFailed'].exists(type, condition(type) == 'True')
    || text('status.state') == 'UpgradeFailed'
  healthy: >-
    text('status.state') == 'AtLatestKnown' || (text('status.installedCSV') != ''
    && reason('InstallPlanPending') == 'RequiresApproval')
- apiVersion: operators.coreos.com/*
  kind: [ClusterServiceVersion, InstallPlan]
  otherwise: conventions
