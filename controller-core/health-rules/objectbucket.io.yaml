# Object bucket claims
- apiVersion: objectbucket.io/*
  kind: [ObjectBucketClaim, ObjectBucket]
  otherwise: conventions
