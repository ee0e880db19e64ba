# Kubeflow's training operator
- apiVersion: kubeflow.org/*
  kind: [TFJob, PyTorchJob, MPIJob, XGBoostJob, PaddleJob, JAXJob]
  suspended: flag('spec.runPolicy.suspend')
  degraded: condition('Failed') == 'True'
  healthy: condition('Succeeded') == 'True' || condition('Running') == 'True'
