# Coralogix
- apiVersion: coralogix.com/*
  kind: "*"
  degraded: condition('RemoteSynced') == 'False'
  otherwise: conventions
