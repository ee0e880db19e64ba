- expect: Healthy
  apiVersion: keycloak.org/v1
  kind: Keycloak
  status: {phase: reconciling, ready: true}
