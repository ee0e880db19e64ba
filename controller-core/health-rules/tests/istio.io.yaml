- expect: Healthy
  apiVersion: install.istio.io/v1
  kind: IstioOperator
  status: {status: HEALTHY}
- expect: Healthy
  apiVersion: networking.istio.io/v1
  kind: VirtualService
- expect: Degraded
  apiVersion: networking.istio.io/v1
  kind: VirtualService
  status: {validationMessages: [{level: ERROR}]}
