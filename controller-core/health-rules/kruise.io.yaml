# OpenKruise
# A partition holds the rest of a rollout back on purpose.
- apiVersion: apps.kruise.io/*
  kind: [CloneSet, StatefulSet]
  suspended: >-
    flag('spec.updateStrategy.paused') || flag('spec.updateStrategy.rollingUpdate.paused')
    || (number('status.updatedReplicas') < number('status.replicas')
    && [text('spec.updateStrategy.partition'), text('spec.updateStrategy.rollingUpdate.partition')].exists(held, !(held in ['', '0', '0%'])))
  healthy: >-
    number('status.observedGeneration') > 0
    && [number('status.updatedReadyReplicas'), number('status.updatedAvailableReplicas')].exists(up, up >= number('status.replicas')
    && up >= number('spec.replicas'))
  message: >-
    'Updated and ready: ' + string(number('status.updatedReadyReplicas')) + '/' + string(number('status.replicas'))
- apiVersion: apps.kruise.io/*
  kind: DaemonSet
  suspended: >-
    flag('spec.updateStrategy.rollingUpdate.paused') || (number('spec.updateStrategy.rollingUpdate.partition') > 0
    && number('status.updatedNumberScheduled') < number('status.desiredNumberScheduled'))
  healthy: >-
    number('status.observedGeneration') > 0
    && number('status.updatedNumberScheduled') >= number('status.desiredNumberScheduled')
    && number('status.numberAvailable') >= number('status.desiredNumberScheduled')
  message: >-
    'Available: ' + string(number('status.numberAvailable')) + '/' + string(number('status.desiredNumberScheduled'))
- apiVersion: apps.kruise.io/*
  kind: BroadcastJob
  suspended: flag('spec.paused') || text('status.phase') == 'paused'
  degraded: text('status.phase') == 'failed' || (number('status.failed') > 0 && number('status.active') == 0)
  healthy: >-
    text('status.phase') == 'completed' || (number('status.desired') > 0
    && number('status.succeeded') >= number('status.desired'))
- apiVersion: apps.kruise.io/*
  kind: AdvancedCronJob
  suspended: flag('spec.paused')
  healthy: "true"
- apiVersion: rollouts.kruise.io/*
  kind: Rollout
  suspended: >-
    flag('spec.strategy.paused') || (text('status.phase') == 'Progressing'
    && 'StepPaused' in [text('status.canaryStatus.currentStepState'), text('status.blueGreenStatus.currentStepState')])
  otherwise: conventions
- apiVersion: game.kruise.io/*
  kind: GameServerSet
  suspended: >-
    flag('spec.updateStrategy.rollingUpdate.paused') || (number('spec.updateStrategy.rollingUpdate.partition') > 0
    && number('status.updatedReplicas') < number('status.replicas'))
  healthy: number('status.observedGeneration') > 0 && number('status.updatedReadyReplicas') >= number('spec.replicas')
- apiVersion: game.kruise.io/*
  kind: GameServer
  degraded: text('status.currentState') in ['NotReady', 'Crash']
  otherwise: conventions
