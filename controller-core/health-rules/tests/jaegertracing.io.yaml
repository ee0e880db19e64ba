- expect: Healthy
  apiVersion: jaegertracing.io/v1
  kind: Jaeger
  status: {phase: Running}
