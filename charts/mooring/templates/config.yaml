apiVersion: v1
kind: ConfigMap
metadata:
  name: fleet-agent
  {{- include "mooring.metadata" . | nindent 2 }}
  {{- with .Values.token }}
  annotations:
    mooring.dev/token-checksum: {{ sha256sum . | quote }}
  {{- end }}
data:
  config: {{ include "mooring.config" . | toJson }}
