# Istio
- apiVersion: install.istio.io/*
  kind: IstioOperator
  degraded: text('status.status') == 'ACTION_REQUIRED'
  otherwise: conventions
# Istio writes a status only where analysis is switched on.
- apiVersion: "*.istio.io/*"
  kind: "*"
  degraded: >-
    items('status.validationMessages').exists(m, has(m.level) && m.level == 'ERROR')
    || condition('Accepted') == 'False'
  healthy: "true"
