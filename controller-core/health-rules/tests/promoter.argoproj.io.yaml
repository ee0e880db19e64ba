- expect: Progressing
  apiVersion: promoter.argoproj.io/v1
  kind: ChangeTransferPolicy
  status: {active: {dry: {sha: a}}, proposed: {dry: {sha: b}}, conditions: [{type: Ready, status: 'True'}]}
- expect: Healthy
  apiVersion: promoter.argoproj.io/v1
  kind: PromotionStrategy
  status:
    environments:
    - active:
        dry: {sha: a}
      proposed:
        dry: {sha: a}
    conditions:
    - {type: Ready, status: 'True'}
- expect: Progressing
  apiVersion: promoter.argoproj.io/v1
  kind: ArgoCDCommitStatus
  status: {applicationsSelected: [{phase: pending}], conditions: [{type: Ready, status: 'True'}]}
- expect: Degraded
  apiVersion: promoter.argoproj.io/v1
  kind: TimedCommitStatus
  status: {environments: [{phase: success}, {phase: failure}], conditions: [{type: Ready, status: 'True'}]}
