- expect: Degraded
  apiVersion: cluster.x-k8s.io/v1
  kind: MachineHealthCheck
  status: {expectedMachines: 4, currentHealthy: 2}
- expect: Suspended
  apiVersion: cluster.x-k8s.io/v1
  kind: Cluster
  spec: {paused: true}
- expect: Healthy
  apiVersion: cluster.x-k8s.io/v1
  kind: Cluster
  status: {phase: Provisioned, conditions: [{type: Ready, status: 'True'}]}
- expect: Progressing
  apiVersion: cluster.x-k8s.io/v1
  kind: MachineDeployment
  status: {phase: ScalingDown, conditions: [{type: Ready, status: 'True'}]}
- expect: Progressing
  apiVersion: controlplane.cluster.x-k8s.io/v1
  kind: KubeadmControlPlane
  status: {conditions: [{type: Available, status: 'True'}, {type: RollingOut, status: 'True'}]}
- expect: Degraded
  apiVersion: addons.cluster.x-k8s.io/v1
  kind: ClusterResourceSet
  status: {conditions: [{type: ResourcesApplied, status: 'False', reason: WrongSecretType}]}
