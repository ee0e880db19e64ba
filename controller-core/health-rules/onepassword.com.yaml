# 1Password
- apiVersion: onepassword.com/*
  kind: OnePasswordItem
  degraded: condition('Ready') == 'False'
  otherwise: conventions
