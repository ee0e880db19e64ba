- expect: Healthy
  apiVersion: gloo.solo.io/v1
  kind: Upstream
  status: {state: 1}
- expect: Degraded
  apiVersion: gateway.solo.io/v1
  kind: RouteTable
  status: {statuses: {edge: {state: Rejected, reason: no such upstream}}}
