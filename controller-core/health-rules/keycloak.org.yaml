# Keycloak's former operator
# Its phase stays "reconciling" while all is well.
- apiVersion: keycloak.org/*
  kind: [Keycloak, KeycloakRealm, KeycloakClient]
  degraded: text('status.phase') == 'failing'
  healthy: flag('status.ready')
