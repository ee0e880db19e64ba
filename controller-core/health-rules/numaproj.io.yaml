# Numaflow and Numaplane
# Paused is a state that the spec asks for, and the operator goes on tending it.
- apiVersion: numaflow.numaproj.io/*
  kind: [Pipeline, MonoVertex, Vertex, InterStepBufferService, ServingPipeline]
  progressing: text('status.phase') == 'Pausing'
  degraded: >-
    text('status.phase') == 'Failed' || (text('status.phase') != 'Paused'
    && items('status.conditions').exists(c, c.status == 'False'))
  healthy: text('status.phase') in ['Running', 'Paused']
- apiVersion: numaplane.numaproj.io/*
  kind: "*"
  progressing: text('status.upgradeInProgress') != '' && condition('ProgressiveUpgradeSucceeded') != 'False'
  degraded: >-
    text('status.phase') == 'Failed' || condition('ProgressiveUpgradeSucceeded') == 'False'
    || (condition('ChildResourcesHealthy') == 'False' && reason('ChildResourcesHealthy') != 'Progressing')
  healthy: text('status.phase') == 'Deployed' && condition('ChildResourcesHealthy') != 'False'
