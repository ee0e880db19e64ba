- expect: Healthy
  apiVersion: machinelearning.seldon.io/v1
  kind: SeldonDeployment
  status: {state: Available}
