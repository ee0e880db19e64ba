- expect: Progressing
  apiVersion: tekton.dev/v1
  kind: PipelineRun
  status: {conditions: [{type: Succeeded, status: Unknown, reason: Running}]}
