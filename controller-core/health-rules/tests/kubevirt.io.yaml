- expect: Suspended
  apiVersion: kubevirt.io/v1
  kind: VirtualMachine
  status: {printableStatus: Stopped, conditions: [{type: Ready, status: 'False'}]}
- expect: Degraded
  apiVersion: kubevirt.io/v1
  kind: VirtualMachine
  status: {printableStatus: ErrorPvcNotFound, conditions: [{type: Ready, status: 'False'}]}
- expect: Progressing
  apiVersion: kubevirt.io/v1
  kind: VirtualMachineInstance
  status: {phase: Scheduling, conditions: [{type: Ready, status: 'False'}]}
- expect: Healthy
  apiVersion: cdi.kubevirt.io/v1
  kind: DataVolume
  status: {phase: WaitForFirstConsumer, conditions: [{type: Ready, status: 'False'}]}
- expect: Progressing
  apiVersion: kubevirt.io/v1
  kind: KubeVirt
  status: {conditions: [{type: Available, status: 'False'}, {type: Progressing, status: 'True'}]}
