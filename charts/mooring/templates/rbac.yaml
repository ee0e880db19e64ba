apiVersion: v1
kind: ServiceAccount
metadata:
  name: fleet-agent
  {{- include "mooring.metadata" . | nindent 2 }}
---
# A bundle may hold any object, roles included. Give a bundle a service account to confine it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "mooring.role" . }}
  labels:
    {{- include "mooring.labels" . | nindent 4 }}
rules:
  - {apiGroups: ["*"], resources: ["*"], verbs: ["*"]}
  - {nonResourceURLs: ["*"], verbs: ["*"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "mooring.role" . }}-binding
  labels:
    {{- include "mooring.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "mooring.role" . }}
subjects:
  - kind: ServiceAccount
    name: fleet-agent
    namespace: {{ .Release.Namespace | quote }}
