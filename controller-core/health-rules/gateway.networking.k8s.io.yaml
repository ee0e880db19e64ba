# Gateway API
- apiVersion: gateway.networking.k8s.io/*
  kind: [Gateway, GatewayClass, ListenerSet, HTTPRoute, GRPCRoute, TCPRoute, TLSRoute, UDPRoute]
  otherwise: conventions
# Each Gateway above a policy must have seen its latest spec.
- apiVersion: gateway.networking.k8s.io/*
  kind: BackendTLSPolicy
  progressing: >-
    items('status.ancestors').exists(a, a.conditions.exists(c, has(c.observedGeneration)
    && c.observedGeneration < number('metadata.generation')))
  otherwise: conventions
