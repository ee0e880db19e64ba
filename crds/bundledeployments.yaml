apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bundledeployments.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    kind: BundleDeployment
    plural: bundledeployments
    singular: bundledeployment
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.ready
      name: Ready
      type: boolean
    - jsonPath: .status.release
      name: Release
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A bundle as it is to be deployed on one cluster.
        properties:
          spec:
            description: A bundle as it is to be deployed on one cluster.
            properties:
              correctDrift:
                properties:
                  enabled:
                    type: boolean
                  force:
                    type: boolean
                  keepFailHistory:
                    type: boolean
                type: object
              dependsOn:
                items:
                  properties:
                    acceptedStates:
                      items:
                        type: string
                      type: array
                    name:
                      type: string
                    selector:
                      description: A label selector is a label query over a set of resources. The result of matchLabels and matchExpressions are ANDed. An empty label selector matches all objects. A null label selector matches no objects.
                      nullable: true
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                          items:
                            description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector applies to.
                                type: string
                              operator:
                                description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                  type: object
                type: array
              deploymentID:
                type: string
              downstreamResourcesGeneration:
                format: int64
                type: integer
              helmChartOptions:
                nullable: true
                properties:
                  helmOpCABundle:
                    description: PEM, in base64.
                    type: string
                  helmOpInsecureSkipTLSVerify:
                    type: boolean
                  helmOpSecretName:
                    type: string
                type: object
              ociContents:
                type: boolean
              offSchedule:
                type: boolean
              options:
                properties:
                  allowedTargetNamespaceSelector:
                    description: A label selector is a label query over a set of resources. The result of matchLabels and matchExpressions are ANDed. An empty label selector matches all objects. A null label selector matches no objects.
                    nullable: true
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                        items:
                          description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector applies to.
                              type: string
                            operator:
                              description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                  correctDrift:
                    properties:
                      enabled:
                        type: boolean
                      force:
                        type: boolean
                      keepFailHistory:
                        type: boolean
                    type: object
                  createNamespace:
                    nullable: true
                    type: boolean
                  defaultNamespace:
                    type: string
                  deleteCRDResources:
                    type: boolean
                  deleteNamespace:
                    type: boolean
                  diff:
                    properties:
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
                    type: object
                  downstreamResources:
                    items:
                      properties:
                        kind:
                          type: string
                        name:
                          type: string
                      type: object
                    type: array
                  forceSyncGeneration:
                    format: int64
                    type: integer
                  helm:
                    properties:
                      atomic:
                        type: boolean
                      chart:
                        type: string
                      disableDNS:
                        type: boolean
                      force:
                        type: boolean
                      maxHistory:
                        format: int64
                        type: integer
                      releaseName:
                        type: string
                      repo:
                        type: string
                      skipSchemaValidation:
                        type: boolean
                      takeOwnership:
                        type: boolean
                      timeoutSeconds:
                        format: int64
                        type: integer
                      values:
                        nullable: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      valuesFrom:
                        items:
                          properties:
                            configMapKeyRef:
                              nullable: true
                              properties:
                                key:
                                  type: string
                                name:
                                  type: string
                                namespace:
                                  type: string
                              type: object
                            secretKeyRef:
                              nullable: true
                              properties:
                                key:
                                  type: string
                                name:
                                  type: string
                                namespace:
                                  type: string
                              type: object
                          type: object
                        type: array
                      version:
                        type: string
                      waitForJobs:
                        type: boolean
                    type: object
                  ignore:
                    properties:
                      conditions:
                        items:
                          additionalProperties:
                            type: string
                          type: object
                        type: array
                    type: object
                  keepResources:
                    type: boolean
                  kustomize:
                    properties:
                      dir:
                        type: string
                    type: object
                  namespace:
                    type: string
                  namespaceAnnotations:
                    additionalProperties:
                      type: string
                    type: object
                  namespaceLabels:
                    additionalProperties:
                      type: string
                    type: object
                  overwrites:
                    items:
                      properties:
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                      type: object
                    type: array
                  serviceAccount:
                    type: string
                  yaml:
                    properties:
                      overlays:
                        items:
                          type: string
                        type: array
                    type: object
                type: object
              paused:
                type: boolean
              stagedDeploymentID:
                type: string
              stagedOptions:
                nullable: true
                properties:
                  allowedTargetNamespaceSelector:
                    description: A label selector is a label query over a set of resources. The result of matchLabels and matchExpressions are ANDed. An empty label selector matches all objects. A null label selector matches no objects.
                    nullable: true
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                        items:
                          description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector applies to.
                              type: string
                            operator:
                              description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                  correctDrift:
                    properties:
                      enabled:
                        type: boolean
                      force:
                        type: boolean
                      keepFailHistory:
                        type: boolean
                    type: object
                  createNamespace:
                    nullable: true
                    type: boolean
                  defaultNamespace:
                    type: string
                  deleteCRDResources:
                    type: boolean
                  deleteNamespace:
                    type: boolean
                  diff:
                    properties:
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
                    type: object
                  downstreamResources:
                    items:
                      properties:
                        kind:
                          type: string
                        name:
                          type: string
                      type: object
                    type: array
                  forceSyncGeneration:
                    format: int64
                    type: integer
                  helm:
                    properties:
                      atomic:
                        type: boolean
                      chart:
                        type: string
                      disableDNS:
                        type: boolean
                      force:
                        type: boolean
                      maxHistory:
                        format: int64
                        type: integer
                      releaseName:
                        type: string
                      repo:
                        type: string
                      skipSchemaValidation:
                        type: boolean
                      takeOwnership:
                        type: boolean
                      timeoutSeconds:
                        format: int64
                        type: integer
                      values:
                        nullable: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      valuesFrom:
                        items:
                          properties:
                            configMapKeyRef:
                              nullable: true
                              properties:
                                key:
                                  type: string
                                name:
                                  type: string
                                namespace:
                                  type: string
                              type: object
                            secretKeyRef:
                              nullable: true
                              properties:
                                key:
                                  type: string
                                name:
                                  type: string
                                namespace:
                                  type: string
                              type: object
                          type: object
                        type: array
                      version:
                        type: string
                      waitForJobs:
                        type: boolean
                    type: object
                  ignore:
                    properties:
                      conditions:
                        items:
                          additionalProperties:
                            type: string
                          type: object
                        type: array
                    type: object
                  keepResources:
                    type: boolean
                  kustomize:
                    properties:
                      dir:
                        type: string
                    type: object
                  namespace:
                    type: string
                  namespaceAnnotations:
                    additionalProperties:
                      type: string
                    type: object
                  namespaceLabels:
                    additionalProperties:
                      type: string
                    type: object
                  overwrites:
                    items:
                      properties:
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                      type: object
                    type: array
                  serviceAccount:
                    type: string
                  yaml:
                    properties:
                      overlays:
                        items:
                          type: string
                        type: array
                    type: object
                type: object
              valuesHash:
                type: string
              waitingForValues:
                type: boolean
            type: object
          status:
            nullable: true
            properties:
              appliedDeploymentID:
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
              downstreamResourcesGeneration:
                format: int64
                type: integer
              incompleteState:
                type: boolean
              modifiedStatus:
                items:
                  properties:
                    apiVersion:
                      type: string
                    delete:
                      type: boolean
                    exist:
                      type: boolean
                    kind:
                      type: string
                    missing:
                      type: boolean
                    name:
                      type: string
                    namespace:
                      type: string
                    patch:
                      type: string
                  type: object
                type: array
              nonModified:
                type: boolean
              nonReadyStatus:
                items:
                  properties:
                    apiVersion:
                      type: string
                    kind:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    summary:
                      description: Fleet's verdict on one object. It is ready when neither `error` nor `transitioning` is set.
                      properties:
                        error:
                          type: boolean
                        message:
                          items:
                            type: string
                          type: array
                        state:
                          type: string
                        transitioning:
                          type: boolean
                      type: object
                    uid:
                      type: string
                  type: object
                type: array
              ready:
                type: boolean
              release:
                type: string
              resourceCounts:
                description: Zeros are serialised too, so that a count that falls to zero is patched to zero.
                properties:
                  desiredReady:
                    format: int64
                    type: integer
                  missing:
                    format: int64
                    type: integer
                  modified:
                    format: int64
                    type: integer
                  notReady:
                    format: int64
                    type: integer
                  orphaned:
                    format: int64
                    type: integer
                  ready:
                    format: int64
                    type: integer
                  unknown:
                    format: int64
                    type: integer
                type: object
              resources:
                items:
                  description: An object of the release that exists.
                  properties:
                    apiVersion:
                      type: string
                    createdAt:
                      type: string
                    kind:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                  type: object
                type: array
              syncGeneration:
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: BundleDeployment
        type: object
    served: true
    storage: true
    subresources:
      status: {}
