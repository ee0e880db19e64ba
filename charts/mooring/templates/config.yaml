apiVersion: v1
kind: ConfigMap
meta  {{- with .Values.token }}
  annotations:
    mooring.dev/token-checksum: {{ sha256sum . | quote }}
  {{- end }}
data:
  name: fleet-agent
  {{- include "mooring.metadata" . | nindent 2 }}
data:
  config: {{ include "mooring.config" . | toJson }}
