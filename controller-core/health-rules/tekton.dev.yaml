# Tekton
- apiVersion: tekton.dev/*
  kind: [PipelineRun, TaskRun, CustomRun]
  degraded: condition('Succeeded') == 'False'
  healthy: condition('Succeeded') == 'True'
