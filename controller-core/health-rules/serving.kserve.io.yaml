# KServe
- apiVersion: serving.kserve.io/*
  kind: [InferenceService, InferenceGraph, LLMInferenceService, TrainedModel]
  suspended: condition('Stopped') == 'True'
  progressing: text('status.modelStatus.transitionStatus') == 'InProgress'
  degraded: text('status.modelStatus.transitionStatus') in ['BlockedByFailedLoad', 'InvalidSpec']
  otherwise: conventions
