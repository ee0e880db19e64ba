# Envoy Gateway
- apiVersion: gateway.envoyproxy.io/*
  kind: [BackendTrafficPolicy, ClientTrafficPolicy, SecurityPolicy, EnvoyExtensionPolicy, EnvoyPatchPolicy, Backend]
  otherwise: conventions
