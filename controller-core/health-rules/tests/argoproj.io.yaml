- expect: Healthy
  apiVersion: argoproj.io/v1
  kind: Rollout
  status: {phase: Healthy}
- expect: Progressing
  apiVersion: argoproj.io/v1
  kind: Rollout
  metadata: {generation: 8}
  status: {observedGeneration: '7', phase: Healthy}
- expect: Suspended
  apiVersion: argoproj.io/v1
  kind: Rollout
  status: {phase: Paused}
- expect: Degraded
  apiVersion: argoproj.io/v1
  kind: Rollout
  status: {phase: Degraded}
- expect: Progressing
  apiVersion: argoproj.io/v1
  kind: Rollout
  status:
    replicas: 2
    updatedReplicas: 2
    availableReplicas: 2
    stableRS: a
    currentPodHash: b
    conditions:
    - {type: Available, status: 'True'}
- expect: Progressing
  apiVersion: argoproj.io/v1
  kind: Workflow
  status: {phase: Running}
- expect: Degraded
  apiVersion: argoproj.io/v1
  kind: AnalysisRun
  status: {phase: Error}
- expect: Healthy
  apiVersion: argoproj.io/v1
  kind: CronWorkflow
- expect: Degraded
  apiVersion: argoproj.io/v1
  kind: ApplicationSet
  status: {conditions: [{type: ErrorOccurred, status: 'True'}]}
- expect: Progressing
  apiVersion: argoproj.io/v1
  kind: Application
  status: {health: {status: Missing}}
- expect: Degraded
  apiVersion: argoproj.io/v1
  kind: EventBus
  status: {conditions: [{type: Configured, status: 'True'}, {type: Deployed, status: 'False'}]}
