apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterregistrations.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    kind: ClusterRegistration
    plural: clusterregistrations
    singular: clusterregistration
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A cluster's request for a credential.
        properties:
          spec:
            description: Who asks, and the secret from which the name of the answer is derived.
            properties:
              clientID:
                type: string
              clientRandom:
                type: string
              clusterLabels:
                additionalProperties:
                  type: string
                type: object
            type: object
        required:
        - spec
        title: ClusterRegistration
        type: object
    served: true
    storage: true
