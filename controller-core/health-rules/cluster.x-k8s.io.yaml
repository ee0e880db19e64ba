# Cluster API and its providers
- apiVersion: cluster.x-k8s.io/*
  kind: MachineHealthCheck
  degraded: >-
    number('status.currentHealthy') < number('status.expectedMachines') || condition('RemediationAllowed') == 'False'
  healthy: has(self.status)
  message: >-
    string(number('status.currentHealthy')) + ' of ' + string(number('status.expectedMachines')) + ' machines are healthy'
- apiVersion: cluster.x-k8s.io/*
  kind: [Cluster, Machine, MachineSet, MachineDeployment, MachinePool]
  suspended: flag('spec.paused') || condition('Paused') == 'True'
  progressing: text('status.phase') in ['Pending', 'Provisioning', 'ScalingUp', 'ScalingDown', 'Deleting']
  degraded: text('status.phase') == 'Failed' || text('status.failureReason') != ''
  otherwise: conventions
- apiVersion: controlplane.cluster.x-k8s.io/*
  kind: [KubeadmControlPlane, AWSManagedControlPlane, AzureManagedControlPlane, GCPManagedControlPlane,
    RKE2ControlPlane, KThreesControlPlane, TalosControlPlane, ROSAControlPlane]
  progressing: >-
    condition('EKSControlPlaneUpdating') == 'True' || condition('EKSControlPlaneCreating') == 'True'
    || condition('RollingOut') == 'True'
  degraded: text('status.failureMessage') != ''
  otherwise: conventions
- apiVersion: addons.cluster.x-k8s.io/*
  kind: [ClusterResourceSet, HelmChartProxy, HelmReleaseProxy]
  degraded: condition('ResourcesApplied') == 'False'
  otherwise: conventions
