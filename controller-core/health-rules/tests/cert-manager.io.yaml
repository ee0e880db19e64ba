- expect: Healthy
  apiVersion: cert-manager.io/v1
  kind: Certificate
  status: {conditions: [{type: Ready, status: 'True'}, {type: Issuing, status: 'True', reason: Renewing}]}
- expect: Progressing
  apiVersion: cert-manager.io/v1
  kind: Certificate
  status:
    conditions:
    - {type: Ready, status: 'False', reason: DoesNotExist}
    - {type: Issuing, status: 'True', reason: DoesNotExist}
- expect: Degraded
  apiVersion: cert-manager.io/v1
  kind: Certificate
  status:
    conditions:
    - {type: Ready, status: 'False', reason: DoesNotExist}
    - {type: Issuing, status: 'False', reason: Failed}
- expect: Degraded
  apiVersion: cert-manager.io/v1
  kind: Issuer
  status: {conditions: [{type: Ready, status: 'False', reason: ErrGetKeyPair}]}
- expect: Degraded
  apiVersion: acme.cert-manager.io/v1
  kind: Order
  status: {state: errored}
