# OpenShift
- apiVersion: apps.openshift.io/*
  kind: DeploymentConfig
  suspended: flag('spec.paused')
  degraded: condition('Progressing') == 'False'
  healthy: >-
    reason('Progressing') == 'NewReplicationControllerAvailable'
    && number('status.availableReplicas') >= number('spec.replicas')
- apiVersion: operator.openshift.io/*
  kind: IngressController
  degraded: condition('Degraded') == 'True' || condition('Admitted') == 'False'
  healthy: >-
    condition('Available') == 'True' && condition('DeploymentReplicasAllAvailable') != 'False'
    && condition('Progressing') != 'True'
- apiVersion: route.openshift.io/*
  kind: Route
  otherwise: conventions
- apiVersion: machineconfiguration.openshift.io/*
  kind: MachineConfigPool
  suspended: flag('spec.paused')
  degraded: condition('Degraded') == 'True'
  healthy: condition('Updated') == 'True'
