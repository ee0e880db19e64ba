- expect: Healthy
  apiVersion: apps.openshift.io/v1
  kind: DeploymentConfig
  spec: {replicas: 1}
  status:
    availableReplicas: 1
    conditions:
    - {type: Progressing, status: 'True', reason: NewReplicationControllerAvailable}
- expect: Healthy
  apiVersion: operator.openshift.io/v1
  kind: IngressController
  status: {conditions: [{type: Available, status: 'True'}, {type: Degraded, status: 'False'}]}
- expect: Degraded
  apiVersion: route.openshift.io/v1
  kind: Route
  status: {ingress: [{conditions: [{type: Admitted, status: 'False', reason: HostAlreadyClaimed}]}]}
- expect: Progressing
  apiVersion: machineconfiguration.openshift.io/v1
  kind: MachineConfigPool
  status: {conditions: [{type: Updated, status: 'False'}, {type: Updating, status: 'True'}]}
