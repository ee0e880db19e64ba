- expect: Healthy
  apiVersion: kappctrl.k14s.io/v1
  kind: App
  status: {conditions: [{type: ReconcileSucceeded, status: 'True'}]}
