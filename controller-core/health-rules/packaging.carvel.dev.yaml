# Carvel's packages
- apiVersion: packaging.carvel.dev/*
  kind: [PackageInstall, PackageRepository]
  degraded: condition('ReconcileFailed') == 'True' || condition('DeleteFailed') == 'True'
  otherwise: conventions
