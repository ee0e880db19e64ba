# OpenFaaS
# Ready without Healthy is a function that is scaled to zero.
- apiVersion: openfaas.com/*
  kind: Function
  suspended: condition('Ready') == 'True' && condition('Healthy') == 'False' && number('status.replicas') == 0
  otherwise: conventions
