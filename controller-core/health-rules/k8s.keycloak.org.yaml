# Keycloak
- apiVersion: k8s.keycloak.org/*
  kind: Keycloak
  otherwise: conventions
- apiVersion: k8s.keycloak.org/*
  kind: KeycloakRealmImport
  degraded: condition('HasErrors') == 'True'
  healthy: condition('Done') == 'True'
