- expect: Healthy
  apiVersion: operators.coreos.com/v1
  kind: Subscription
  status:
    state: UpgradePending
    installedCSV: widget.v1
    conditions:
    - {type: InstallPlanPending, status: 'True', reason: RequiresApproval}
- expect: Degraded
  apiVersion: operators.coreos.com/v1
  kind: Subscription
  status: {conditions: [{type: InstallPlanFailed, status: 'True'}]}
- expect: Progressing
  apiVersion: operators.coreos.com/v1
  kind: ClusterServiceVersion
  status: {phase: Installing}
