apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusters.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    kind: Cluster
    plural: clusters
    singular: cluster
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A managed cluster.
        properties:
          spec:
            description: The agent reads nothing of a Cluster.
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            nullable: true
            properties:
              agent:
                properties:
                  lastSeen:
                    type: string
                  namespace:
                    type: string
                type: object
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        title: Cluster
        type: object
    served: true
    storage: true
    subresources:
      status: {}
