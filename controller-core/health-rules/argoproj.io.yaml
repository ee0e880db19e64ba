# Argo Rollouts, Workflows, Events and CD
# Before 1.0 a Rollout has no phase, and is read by its counts.
- apiVersion: argoproj.io/*
  kind: Rollout
  suspended: flag('spec.paused') || text('status.phase') == 'Paused' || size(items('status.pauseConditions')) > 0
  progressing: >-
    text('status.workloadObservedGeneration') != '' && annotation('rollout.argoproj.io/workload-generation') != ''
    && text('status.workloadObservedGeneration') != annotation('rollout.argoproj.io/workload-generation')
  degraded: >-
    text('status.phase') == 'Degraded' || condition('InvalidSpec') == 'True' || flag('status.abort')
    || reason('Progressing') in ['ProgressDeadlineExceeded', 'RolloutAborted']
  healthy: >-
    text('status.phase') == 'Healthy' || (text('status.phase') == '' && condition('Available') == 'True'
    && number('status.updatedReplicas') >= number('spec.replicas')
    && number('status.replicas') == number('status.updatedReplicas')
    && number('status.availableReplicas') >= number('status.updatedReplicas')
    && [text('status.stableRS'), text('status.canary.stableRS'), text('status.blueGreen.activeSelector')].all(hash, hash in ['', text('status.currentPodHash')]))
- apiVersion: argoproj.io/*
  kind: [AnalysisRun, Experiment, Workflow]
  suspended: flag('spec.suspend')
  degraded: text('status.phase') in ['Failed', 'Error']
  healthy: text('status.phase') in ['Successful', 'Succeeded']
- apiVersion: argoproj.io/*
  kind: CronWorkflow
  suspended: flag('spec.suspend')
  degraded: condition('SpecError') == 'True' || condition('SubmissionError') == 'True'
  healthy: "true"
- apiVersion: argoproj.io/*
  kind: ApplicationSet
  progressing: condition('RolloutProgressing') == 'True' && condition('ErrorOccurred') != 'True'
  otherwise: conventions
- apiVersion: argoproj.io/*
  kind: Application
  suspended: text('status.health.status') == 'Suspended'
  degraded: text('status.health.status') == 'Degraded'
  healthy: text('status.health.status') == 'Healthy'
- apiVersion: argoproj.io/*
  kind: [EventBus, EventSource, Sensor]
  degraded: items('status.conditions').exists(c, c.status == 'False')
  healthy: size(items('status.conditions')) > 0 && items('status.conditions').all(c, c.status == 'True')
