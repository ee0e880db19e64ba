apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: contents.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    kind: Content
    plural: contents
    singular: content
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The files of a bundle.
        properties:
          content:
            description: Base64 of gzip of JSON.
            type: string
          sha256sum:
            description: The hash of that JSON.
            type: string
        title: Content
        type: object
    served: true
    storage: true
