# Metal3
- apiVersion: metal3.io/*
  kind: BareMetalHost
  degraded: text('status.operationalStatus') == 'error'
  healthy: >-
    text('status.provisioning.state') in ['available', 'ready', 'provisioned', 'externally provisioned', 'unmanaged']
