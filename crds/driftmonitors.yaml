apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: driftmonitors.mooring.dev
spec:
  group: mooring.dev
  names:
    kind: DriftMonitor
    plural: driftmonitors
    shortNames:
    - dm
    singular: driftmonitor
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.health
      name: Health
      type: string
    - jsonPath: .status.conditions[?(@.type=="Synced")].reason
      name: Reason
      type: string
    - jsonPath: .status.release
      name: Release
      type: string
    - jsonPath: .status.commit
      name: Commit
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: What the manager last asked of one bundle, and what the agent found.
        properties:
          spec:
            description: What the manager last asked for. It holds no values and no secrets.
            properties:
              agentBundle:
                description: The bundle holds the agent's own manifests.
                type: boolean
              announced:
                description: A commit that the manager has moved on to, without sending this cluster a version for it.
                nullable: true
                properties:
                  commit:
                    type: string
                  hasNewVersion:
                    description: It is known to change the bundle. Otherwise only the manager can tell.
                    type: boolean
                type: object
              clusterNamespace:
                description: The namespace on the manager that the BundleDeployment came from.
                type: string
              commit:
                description: The commit that brought this version, if that is known.
                type: string
              comparePatches:
                items:
                  properties:
                    apiVersion:
                      type: string
                    jsonPointers:
                      items:
                        type: string
                      type: array
                    kind:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    operations:
                      items:
                        properties:
                          op:
                            type: string
                          path:
                            type: string
                          value:
                            type: string
                        type: object
                      type: array
                  type: object
                type: array
              correctDrift:
                properties:
                  enabled:
                    type: boolean
                  force:
                    type: boolean
                  keepFailHistory:
                    type: boolean
                type: object
              deleteNamespace:
                description: The release's namespace is to go with it.
                type: boolean
              deploymentID:
                description: Empty when the bundle was gone before this agent saw it.
                type: string
              ignore:
                properties:
                  conditions:
                    items:
                      additionalProperties:
                        type: string
                      type: object
                    type: array
                type: object
              ignoreRules:
                description: The agent-wide ignore rules.
                items:
                  description: Fields that are not compared. An empty selector matches all; no `paths` and no `managers` is the whole object.
                  properties:
                    apiVersion:
                      type: string
                    kind:
                      type: string
                    managers:
                      description: "Field managers whose changes are accepted: under `paths`, if there are any."
                      items:
                        type: string
                      type: array
                    name:
                      type: string
                    namespace:
                      type: string
                    paths:
                      description: JSON pointers, in which `*` matches any one step.
                      items:
                        type: string
                      type: array
                  type: object
                type: array
              keepResources:
                type: boolean
              paused:
                description: The bundle is paused, off its schedule or waiting for values.
                type: boolean
              release:
                properties:
                  name:
                    type: string
                  namespace:
                    type: string
                type: object
              rollout:
                properties:
                  approval:
                    description: Each version waits for an operator.
                    type: boolean
                  approvalDroppedAfter:
                    description: The labels no longer ask for approval, which holds once a later deployment ID than this one has been approved.
                    nullable: true
                    type: string
                  atomic:
                    description: A deploy that fails is undone, a first install too.
                    type: boolean
                  hasApprovalLabel:
                    description: A label has said that, or the opposite.
                    type: boolean
                  problems:
                    description: The labels that cannot be read.
                    items:
                      type: string
                    type: array
                  pullAhead:
                    description: A new version waits until the nodes have its images.
                    type: boolean
                  rollback:
                    description: An upgrade that fails its verification is rolled back.
                    type: boolean
                  soakSeconds:
                    description: How long it must then stay so.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  test:
                    description: The chart's tests must pass too.
                    type: boolean
                  verifySeconds:
                    description: How long a new revision may take to become healthy. Zero is the default.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  waitForJobs:
                    description: A Job is not ready until it has ended.
                    type: boolean
                  waitSeconds:
                    description: A deploy is done only once it is ready, for which it has this long. From `helm.timeoutSeconds` or `helm.atomic`.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  window:
                    description: The window that the bundle's label names. The agent's default is not stored, so a new one applies offline too.
                    type: string
                type: object
              secretInputs:
                description: The values come from a Secret on the manager.
                type: boolean
              secretValues:
                description: The Secrets that `valuesFrom` names, so that their values can be masked in reports.
                items:
                  properties:
                    key:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                  type: object
                type: array
              serviceAccount:
                type: string
              strict:
                description: The agent-wide strict mode.
                type: boolean
            type: object
          status:
            nullable: true
            properties:
              commit:
                type: string
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      type: string
                    lastUpdateTime:
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  type: object
                type: array
              deploymentID:
                description: The deployment that Helm's storage holds.
                type: string
              failedCorrections:
                description: The last 10 failed corrections, with `keepFailHistory`.
                items:
                  properties:
                    action:
                      description: "`deploy`, `rollback`, `suspend`, `resume`, `approve`, `correct`, `prune`, `recover` or `uninstall`."
                      type: string
                    commit:
                      type: string
                    message:
                      type: string
                    revision:
                      format: uint32
                      minimum: 0.0
                      type: integer
                    succeeded:
                      type: boolean
                    time:
                      type: string
                  type: object
                type: array
              findings:
                description: At most 50, the most urgent first.
                items:
                  description: One way in which the cluster has left its wanted state. Secret values are masked.
                  properties:
                    changedBy:
                      items:
                        description: A field manager that wrote drifted fields.
                        properties:
                          fields:
                            description: JSON pointers.
                            items:
                              type: string
                            type: array
                          manager:
                            type: string
                          time:
                            type: string
                        type: object
                      type: array
                    details:
                      type: string
                    id:
                      type: string
                    object:
                      description: The order is that of Fleet's status lists.
                      nullable: true
                      properties:
                        apiVersion:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                      type: object
                    remedy:
                      description: What would put it right. Empty for a finding that only informs.
                      type: string
                    title:
                      type: string
                  type: object
                type: array
              health:
                description: Ordered from best to worst, so a bundle's health is the `max` of its objects'.
                enum:
                - Healthy
                - Suspended
                - Progressing
                - Missing
                - Degraded
                - Unknown
                type: string
              heldRemovals:
                items:
                  properties:
                    confirmed:
                      description: An operator has confirmed this very removal.
                      type: boolean
                    message:
                      type: string
                    reason:
                      description: "`Inherited`, `Restored`, `Unvouched`, `UnvouchedHooks`, `OtherClusterNamespace`, `GracePeriod`, `RateLimit`, `SuccessorNotDeployed`, `Cancelled` or `Failed`."
                      type: string
                    release:
                      properties:
                        name:
                          type: string
                        namespace:
                          type: string
                      type: object
                    since:
                      type: string
                    terms:
                      description: What the manager last asked of this release, if the agent saw that.
                      nullable: true
                      properties:
                        clusterNamespace:
                          type: string
                        deleteNamespace:
                          type: boolean
                        keepResources:
                          type: boolean
                        recordUID:
                          description: Of a record that the release had then.
                          type: string
                        serviceAccount:
                          type: string
                      type: object
                    until:
                      description: When it goes ahead by itself. Empty if it waits for an operator or an event.
                      type: string
                  type: object
                type: array
              hubOrders:
                description: What has come of the hub's last order with each verb.
                items:
                  description: What has come of the last order under one annotation.
                  properties:
                    ahead:
                      description: It was given before the cluster's turn had come.
                      type: boolean
                    id:
                      type: string
                    message:
                      type: string
                    result:
                      description: "`Waiting`, `Received`, `Underway`, `Done`, `Failed`, `Refused`, `Lapsed` or `Superseded`."
                      type: string
                    time:
                      description: When it was given.
                      type: string
                    verb:
                      type: string
                  type: object
                type: array
              kubeVersion:
                description: The Kubernetes version for which the release is known to be rendered right.
                type: string
              lastOrders:
                description: The last command for each control, which is in the journal already.
                items:
                  type: string
                type: array
              operations:
                description: The last 10, oldest first.
                items:
                  properties:
                    action:
                      description: "`deploy`, `rollback`, `suspend`, `resume`, `approve`, `correct`, `prune`, `recover` or `uninstall`."
                      type: string
                    commit:
                      type: string
                    message:
                      type: string
                    revision:
                      format: uint32
                      minimum: 0.0
                      type: integer
                    succeeded:
                      type: boolean
                    time:
                      type: string
                  type: object
                type: array
              pendingObjects:
                description: Objects that were terminating when the deploy wrote them. They are created once they are gone.
                items:
                  description: The order is that of Fleet's status lists.
                  properties:
                    apiVersion:
                      type: string
                    kind:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                  type: object
                type: array
              recordUID:
                description: The UID of Helm's newest record. Records that were restored from a backup have others.
                type: string
              rejected:
                description: A deploy that is not tried again until its inputs change.
                nullable: true
                properties:
                  attempt:
                    description: Names the deployment and the versions of its sources.
                    type: string
                  awaitsKinds:
                    description: The chart asks which kinds the cluster serves, so it is tried again when those change.
                    type: boolean
                  message:
                    type: string
                  rolledBack:
                    description: The bundle runs again under its former release name.
                    type: boolean
                type: object
              release:
                description: "`<namespace>/<name>:<revision>`"
                type: string
              state:
                enum:
                - Synced
                - OutOfSync
                - Waiting
                - Failed
                - Unknown
                type: string
              supersededFailure:
                description: The revision that was rolled back, once the bundle has moved on. Its version is tried again if it returns.
                type: string
              sync:
                nullable: true
                properties:
                  id:
                    type: string
                  message:
                    type: string
                  results:
                    items:
                      properties:
                        action:
                          description: "`patch`, `create`, `prune`, `deploy` or `recover`."
                          type: string
                        message:
                          type: string
                        object:
                          description: Absent for the release as a whole.
                          nullable: true
                          properties:
                            apiVersion:
                              type: string
                            kind:
                              type: string
                            name:
                              type: string
                            namespace:
                              type: string
                          type: object
                        result:
                          description: "`done`, `would do`, `skipped` or `failed`."
                          type: string
                      type: object
                    type: array
                  succeeded:
                    type: boolean
                type: object
              unhealthy:
                description: At most 50 objects that are not Healthy.
                items:
                  properties:
                    health:
                      description: Ordered from best to worst, so a bundle's health is the `max` of its objects'.
                      enum:
                      - Healthy
                      - Suspended
                      - Progressing
                      - Missing
                      - Degraded
                      - Unknown
                      type: string
                    message:
                      type: string
                    object:
                      description: The order is that of Fleet's status lists.
                      properties:
                        apiVersion:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                      type: object
                    ready:
                      description: Whether it is ready all the same, as a suspended CronJob is.
                      nullable: true
                      type: boolean
                  type: object
                type: array
            type: object
        required:
        - spec
        title: DriftMonitor
        type: object
    served: true
    storage: true
