- expect: Degraded
  apiVersion: db.atlasgo.io/v1
  kind: AtlasSchema
  status: {conditions: [{type: Ready, status: 'False', reason: Migrating}]}
