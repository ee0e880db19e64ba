- expect: Degraded
  apiVersion: k8s.keycloak.org/v1
  kind: Keycloak
  status: {conditions: [{type: Ready, status: 'False'}, {type: HasErrors, status: 'True'}]}
- expect: Healthy
  apiVersion: k8s.keycloak.org/v1
  kind: KeycloakRealmImport
  status: {conditions: [{type: Done, status: 'True'}, {type: Started, status: 'False'}]}
