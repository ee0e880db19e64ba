# Carvel's kapp-controller
- apiVersion: kappctrl.k14s.io/*
  kind: App
  degraded: condition('ReconcileFailed') == 'True' || condition('DeleteFailed') == 'True'
  otherwise: conventions
