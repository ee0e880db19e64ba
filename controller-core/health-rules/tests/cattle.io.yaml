- expect: Degraded
  apiVersion: fleet.cattle.io/v1
  kind: GitRepo
  status: {summary: {errApplied: 1}, conditions: [{type: Ready, status: 'False'}]}
- expect: Healthy
  apiVersion: fleet.cattle.io/v1
  kind: GitRepo
  status: {conditions: [{type: Ready, status: 'True'}]}
- expect: Progressing
  apiVersion: upgrade.cattle.io/v1
  kind: Plan
  status: {applying: [node-1]}
- expect: Degraded
  apiVersion: catalog.cattle.io/v1
  kind: App
  status: {summary: {state: failed}}
