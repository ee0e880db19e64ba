- expect: Degraded
  apiVersion: numaflow.numaproj.io/v1
  kind: Pipeline
  status: {phase: Running, conditions: [{type: Deployed, status: 'False'}]}
- expect: Progressing
  apiVersion: numaplane.numaproj.io/v1
  kind: PipelineRollout
  status: {phase: Pending}
