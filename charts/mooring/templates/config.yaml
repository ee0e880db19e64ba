apiVersion: v1
kind: ConfigMap
metadata:
  name: fleet-agent
  {{- include "mooring.metadata" . | nindent 2 }}
data:
  config: {{ include "mooring.config" . | toJson }}
