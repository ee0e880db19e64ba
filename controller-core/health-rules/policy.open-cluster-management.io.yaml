# Open Cluster Management's policies
# A policy that is placed on no cluster has nothing to comply with.
- apiVersion: policy.open-cluster-management.io/*
  kind: [Policy, ConfigurationPolicy, CertificatePolicy, OperatorPolicy]
  suspended: flag('spec.disabled')
  progressing: >-
    number('status.lastEvaluatedGeneration') > 0
    && number('status.lastEvaluatedGeneration') < number('metadata.generation')
  degraded: text('status.compliant') == 'NonCompliant'
  healthy: >-
    text('status.compliant') == 'Compliant' || (text('status.compliant') == '' && size(items('status.placement')) > 0
    && size(items('status.status')) == 0)
