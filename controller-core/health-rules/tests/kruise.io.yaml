- expect: Progressing
  apiVersion: apps.kruise.io/v1
  kind: CloneSet
  spec: {replicas: 2}
  status: {observedGeneration: 1, replicas: 2, updatedReadyReplicas: 1}
- expect: Suspended
  apiVersion: apps.kruise.io/v1
  kind: CloneSet
  spec: {updateStrategy: {partition: 1}}
  status: {replicas: 2, updatedReplicas: 1}
- expect: Healthy
  apiVersion: apps.kruise.io/v1
  kind: DaemonSet
  status: {observedGeneration: 1, desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberAvailable: 2}
- expect: Progressing
  apiVersion: apps.kruise.io/v1
  kind: BroadcastJob
  status: {phase: running, active: 1, desired: 1}
- expect: Healthy
  apiVersion: apps.kruise.io/v1
  kind: AdvancedCronJob
- expect: Healthy
  apiVersion: rollouts.kruise.io/v1
  kind: Rollout
  status: {phase: Healthy}
- expect: Progressing
  apiVersion: game.kruise.io/v1
  kind: GameServerSet
  spec: {replicas: 4}
  status: {observedGeneration: 1, updatedReadyReplicas: 1}
- expect: Degraded
  apiVersion: game.kruise.io/v1
  kind: GameServer
  status: {currentState: Crash}
