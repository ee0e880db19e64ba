- expect: Healthy
  apiVersion: longhorn.io/v1
  kind: Volume
  status: {state: detached, robustness: unknown}
- expect: Degraded
  apiVersion: longhorn.io/v1
  kind: Volume
  status: {state: detached, robustness: faulted}
- expect: Degraded
  apiVersion: longhorn.io/v1
  kind: Node
  status: {conditions: [{type: Ready, status: 'False', reason: ManagerPodFailed}]}
