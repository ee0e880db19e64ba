- expect: Degraded
  apiVersion: gateway.networking.k8s.io/v1
  kind: Gateway
  status:
    conditions:
    - {type: Accepted, status: 'False', reason: InvalidParameters}
    - {type: Programmed, status: 'False', reason: Invalid}
- expect: Progressing
  apiVersion: gateway.networking.k8s.io/v1
  kind: Gateway
  status:
    conditions:
    - {type: Accepted, status: 'True'}
    - {type: Programmed, status: 'False', reason: AddressNotAssigned}
- expect: Degraded
  apiVersion: gateway.networking.k8s.io/v1
  kind: Gateway
  status:
    listeners:
    - conditions:
      - {type: Conflicted, status: 'True'}
    conditions:
    - {type: Accepted, status: 'True'}
    - {type: Programmed, status: 'True'}
- expect: Healthy
  apiVersion: gateway.networking.k8s.io/v1
  kind: Gateway
  status: {conditions: [{type: Accepted, status: 'True'}, {type: Programmed, status: 'True'}]}
- expect: Degraded
  apiVersion: gateway.networking.k8s.io/v1
  kind: TLSRoute
  status: {parents: [{conditions: [{type: Accepted, status: 'False', reason: NotAllowedByListeners}]}]}
- expect: Progressing
  apiVersion: gateway.networking.k8s.io/v1
  kind: HTTPRoute
  status: {parents: []}
- expect: Healthy
  apiVersion: gateway.networking.k8s.io/v1
  kind: BackendTLSPolicy
  status: {ancestors: [{conditions: [{type: Accepted, status: 'True'}]}]}
