{{- $metrics := .Values.metrics }}
{{- if or $metrics.service.enabled $metrics.serviceMonitor.enabled }}
{{- if not $metrics.enabled }}{{ fail "a metrics Service or ServiceMonitor needs metrics.enabled" }}{{ end }}
---
apiVersion: v1
kind: Service
metadata:
  name: mooring-metrics
  {{- include "mooring.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  # A pod that is not ready has the most to tell.
  publishNotReadyAddresses: true
  selector:
    app: fleet-agent
  ports:
    - name: metrics
      port: {{ int $metrics.port }}
{{- end }}
{{- if $metrics.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: mooring
  {{- include "mooring.metadata" . | nindent 2 }}
    {{- with $metrics.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "mooring.labels" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ quote $metrics.serviceMonitor.interval }}
{{- end }}
{{- if $metrics.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: mooring
  {{- include "mooring.metadata" . | nindent 2 }}
    {{- with $metrics.prometheusRule.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $metrics.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: mooring-dashboard
  namespace: {{ $metrics.dashboard.namespace | default .Release.Namespace | quote }}
  labels:
    {{- include "mooring.labels" . | nindent 4 }}
    {{- with $metrics.dashboard.labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  mooring.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
