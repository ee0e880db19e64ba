# KubeVirt and its data importer
- apiVersion: kubevirt.io/*
  kind: VirtualMachine
  suspended: >-
    text('status.printableStatus') in ['Stopped', 'Paused'] || text('spec.runStrategy') == 'Halted'
    || (has(self.spec) && has(spec.running) && !spec.running)
  progressing: text('status.printableStatus') in ['Provisioning', 'Starting', 'Stopping', 'WaitingForVolumeBinding']
  otherwise: conventions
- apiVersion: kubevirt.io/*
  kind: VirtualMachineInstance
  suspended: condition('Paused') == 'True' || text('status.phase') == 'Succeeded'
  otherwise: conventions
- apiVersion: cdi.kubevirt.io/*
  kind: DataVolume
  healthy: text('status.phase') in ['Succeeded', 'WaitForFirstConsumer', 'PendingPopulation']
  otherwise: conventions
- apiVersion: "*.kubevirt.io/*"
  kind: [KubeVirt, CDI, HyperConverged]
  otherwise: conventions
