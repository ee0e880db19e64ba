# Flagger
- apiVersion: flagger.app/*
  kind: Canary
  suspended: flag('spec.suspend')
  degraded: text('status.phase') == 'Failed'
  healthy: text('status.phase') in ['Initialized', 'Succeeded']
