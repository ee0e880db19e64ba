- expect: Progressing
  apiVersion: metal3.io/v1
  kind: BareMetalHost
  status: {operationalStatus: OK, provisioning: {state: inspecting}}
