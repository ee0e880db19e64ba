# Kiali
# Running stays True between reconciliations, with the reason Successful.
- apiVersion: kiali.io/*
  kind: [Kiali, OSSMConsole]
  degraded: condition('Failure') == 'True'
  healthy: reason('Running') == 'Successful'
