# NMState
- apiVersion: nmstate.io/*
  kind: [NodeNetworkConfigurationPolicy, NodeNetworkConfigurationEnactment]
  suspended: condition('Ignored') == 'True' || reason('Available') == 'NoMatchingNode'
  otherwise: conventions
