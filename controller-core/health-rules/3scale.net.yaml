# 3scale
- apiVersion: apps.3scale.net/*
  kind: APIManager
  degraded: >-
    condition('Available') == 'False' && reason('Available') != '' && size(items('status.deployments.starting')) == 0
  otherwise: conventions
# Waiting and Orphan mean that something outside the object must happen first.
- apiVersion: capabilities.3scale.net/*
  kind: "*"
  suspended: >-
    condition('Waiting') == 'True' || condition('Orphan') == 'True'
    || 'suspended' in [text('status.developerUserState'), text('status.accountState'), text('status.state')]
  degraded: condition('Ready') == 'False'
  otherwise: conventions
