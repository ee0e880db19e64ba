- expect: Healthy
  apiVersion: flagger.app/v1
  kind: Canary
  status: {phase: Initialized}
- expect: Progressing
  apiVersion: flagger.app/v1
  kind: Canary
  status: {phase: WaitingPromotion}
