# Azure Service Operator
# Severity Info is work in progress, Warning a failure that is retried, and Error one that is not.
- apiVersion: "*.azure.com/*"
  kind: "*"
  degraded: >-
    items('status.conditions').exists(c, c.type == 'Ready' && c.status == 'False' && has(c.severity)
    && c.severity != 'Info' && !c.reason.startsWith('WaitingFor'))
  otherwise: conventions
