# Upbound's providers for Crossplane
- apiVersion: "*.upbound.io/*"
  kind: [ProviderConfig, ClusterProviderConfig, ProviderConfigUsage, ClusterProviderConfigUsage, StoreConfig]
  healthy: "true"
- apiVersion: "*.upbound.io/*"
  kind: "*"
  degraded: condition('LastAsyncOperation') == 'False'
  otherwise: conventions
