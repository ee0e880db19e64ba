- expect: Progressing
  apiVersion: packaging.carvel.dev/v1
  kind: PackageInstall
  status: {conditions: [{type: Reconciling, status: 'True'}]}
