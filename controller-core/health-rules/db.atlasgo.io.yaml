# Atlas
- apiVersion: db.atlasgo.io/*
  kind: [AtlasSchema, AtlasMigration]
  degraded: condition('Ready') == 'False' && !(reason('Ready') in ['Reconciling', 'GettingDevDB', 'ApprovalPending'])
  otherwise: conventions
