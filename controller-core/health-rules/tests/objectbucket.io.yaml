- expect: Healthy
  apiVersion: objectbucket.io/v1
  kind: ObjectBucketClaim
  status: {phase: Bound}
