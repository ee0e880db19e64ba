- expect: Degraded
  apiVersion: iammanager.keikoproj.io/v1
  kind: Iamrole
  status: {state: PolicyNotAllowed}
