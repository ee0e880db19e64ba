# Crossplane and its providers
# These only configure, and report nothing or only who uses them.
- apiVersion: "*.crossplane.io/*"
  kind: [ProviderConfig, ClusterProviderConfig, ProviderConfigUsage, ClusterProviderConfigUsage, Composition,
    CompositionRevision, ControllerConfig, DeploymentRuntimeConfig, EnvironmentConfig, ImageConfig, StoreConfig,
    Lock]
  healthy: "true"
- apiVersion: apiextensions.crossplane.io/*
  kind: [CompositeResourceDefinition, ManagedResourceDefinition, ManagedResourceActivationPolicy]
  healthy: text('spec.state') == 'Inactive'
  otherwise: conventions
- apiVersion: pkg.crossplane.io/*
  kind: "*"
  degraded: condition('Installed') == 'False' || condition('Healthy') == 'False'
  otherwise: conventions
- apiVersion: "*.crossplane.io/*"
  kind: "*"
  otherwise: conventions
