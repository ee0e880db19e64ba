{{/* Objects are named as Fleet names them, so that either chart, or the manager's bundle, can replace the other. */}}

{{- define "mooring.labels" -}}
app.kubernetes.io/name: mooring
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "mooring.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "mooring.labels" . | nindent 2 }}
{{- end }}

{{/* Not the name of the manager's role, which its bundle owns and may remove. */}}
{{- define "mooring.role" -}}
{{- if eq .Release.Namespace "cattle-fleet-system" }}fleet-agent-system-fleet-agent-role
{{- else }}{{ .Release.Namespace }}-mooring-role
{{- end }}
{{- end }}

{{- define "mooring.image" -}}
{{- with .Values.global.cattle.systemDefaultRegistry }}{{ trimSuffix "/" . }}/{{ end }}
{{- .Values.image.repository }}
{{- if .Values.image.digest }}@{{ .Values.image.digest }}
{{- else }}:{{ include "mooring.text" (.Values.image.tag | default .Chart.AppVersion) }}
{{- end }}
{{- end }}

{{- define "mooring.config" -}}
{{- $config := pick .Values "clientID" "agentTLSMode" }}
{{- with .Values.garbageCollectionInterval }}{{ $_ := set $config "garbageCollectionInterval" . }}{{ end }}
{{- $labels := dict }}
{{- range $key, $value := .Values.labels }}{{ $_ := set $labels $key (include "mooring.text" $value) }}{{ end }}
{{- with $labels }}{{ $_ := set $config "labels" . }}{{ end }}
{{- toJson $config }}
{{- end }}

{{/* JSON for all but strings, since a template would print a large number with an exponent. */}}
{{- define "mooring.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else }}{{ toJson . }}{{ end }}
{{- end }}

{{/* Not empty if the cluster has registered with this token, so that an upgrade does not bring its Secret back. */}}
{{- define "mooring.tokenIsSpent" -}}
{{- $namespace := .Release.Namespace }}
{{- if and (lookup "v1" "Secret" $namespace "fleet-agent") (not (lookup "v1" "Secret" $namespace "fleet-agent-bootstrap")) }}
{{- $handed := lookup "v1" "ConfigMap" $namespace "fleet-agent" | dig "metadata" "annotations" "mooring.dev/token-checksum" "" }}
{{- /* Another chart has left no checksum. An agent that the manager accepts then needs no token. */}}
{{- $connected := lookup "coordination.k8s.io/v1" "Lease" $namespace "mooring-manager-contact" | dig "metadata" "annotations" "mooring.dev/connected" "" }}
{{- if or (eq $handed (sha256sum .Values.token)) (and (not $handed) (eq $connected "true")) }}spent{{ end }}
{{- end }}
{{- end }}

{{/* The data of the Secret mooring-notify, or nothing. */}}
{{- define "mooring.notifyData" -}}
{{- $data := dict }}
{{- with .Values.mooring.notifyUrl }}{{ $_ := set $data "url" (b64enc .) }}{{ end }}
{{- with .Values.mooring.notifyHmacKey }}{{ $_ := set $data "hmacKey" (b64enc .) }}{{ end }}
{{- with $data }}{{ toYaml . }}{{ end }}
{{- end }}

{{- define "mooring.env" -}}
{{- $values := .Values }}
{{- $variables := dict
  "AGENT_SCOPE" $values.agentScope
  "CHECKIN_INTERVAL" $values.checkinInterval
  "BUNDLEDEPLOYMENT_RECONCILER_WORKERS" $values.agent.reconciler.workers.bundledeployment
  "DRIFT_RECONCILER_WORKERS" $values.agent.reconciler.workers.drift
  "CATTLE_ELECTION_LEASE_DURATION" $values.leaderElection.leaseDuration
  "CATTLE_ELECTION_RENEW_DEADLINE" $values.leaderElection.renewDeadline
  "CATTLE_ELECTION_RETRY_PERIOD" $values.leaderElection.retryPeriod
  "FLEET_AGENT_METRICS_BIND_ADDRESS" (ternary (printf ":%d" (int $values.metrics.port)) "0" $values.metrics.enabled)
  "FLEET_AGENT_PROBE_BIND_ADDRESS" (printf ":%d" (int $values.probes.port))
  "PROXY_CA_BUNDLE" $values.proxyCABundle
}}
{{- with $values.proxy }}
{{- $variables = merge $variables (dict "HTTP_PROXY" . "HTTPS_PROXY" . "NO_PROXY" $values.noProxy) }}
{{- end }}
{{- if $values.upstream.kubeconfigSecret }}
{{- $_ := set $variables "MOORING_UPSTREAM_KUBECONFIG" "/upstream/kubeconfig" }}
{{- end }}
{{- if $values.debug }}
{{- $_ := set $variables "MOORING_DEBUG" "true" }}
{{- $_ := set $variables "MOORING_DEBUG_LEVEL" $values.debugLevel }}
{{- end }}
{{- range $key, $value := omit $values.mooring "notifyUrl" "notifyHmacKey" }}
{{- if and (has $key (list "orphanNamespaces" "notifyEvents" "tenantHosts")) (kindIs "slice" $value) }}{{ $value = join "," $value }}{{ end }}
{{- /* YAML reads a bare `off` as false. */}}
{{- if and (eq $key "orphans") (kindIs "bool" $value) }}{{ $value = "off" }}{{ end }}
{{- $_ := set $variables (printf "MOORING_%s" (snakecase $key | upper)) $value }}
{{- end }}
{{- /* After `helm upgrade --reuse-values` from an older chart, there is no `notify`. */}}
{{- $notify := $values.notify | default dict }}
{{- $secrets := dict }}
{{- if $notify.secret }}
{{- $secrets = dict "MOORING_NOTIFY_URL" ($notify.urlKey | default "url") "MOORING_NOTIFY_HMAC_KEY" $notify.hmacKey }}
{{- else if $values.mooring.notifyUrl }}
{{- $secrets = dict "MOORING_NOTIFY_URL" "url" "MOORING_NOTIFY_HMAC_KEY" (and $values.mooring.notifyHmacKey "hmacKey") }}
{{- end }}
{{- range $values.extraEnv }}{{ $_ := unset $variables .name }}{{ $_ := unset $secrets .name }}{{ end -}}
- name: NAMESPACE
  valueFrom:
    fieldRef:
      fieldPath: metadata.namespace
- name: POD_NAME
  valueFrom:
    fieldRef:
      fieldPath: metadata.name
{{- range $name, $value := $variables }}
{{- if not (kindIs "invalid" $value) }}
{{- with include "mooring.text" $value }}
- name: {{ $name }}
  {{- /* The kubelet expands `$(NAME)`, and reads `$$` as `$`. */}}
  value: {{ replace "$" "$$" . | toJson }}
{{- end }}
{{- end }}
{{- end }}
{{- range $name, $key := $secrets }}
{{- if $key }}
- name: {{ $name }}
  valueFrom:
    secretKeyRef:
      name: {{ $notify.secret | default "mooring-notify" | quote }}
      key: {{ quote $key }}
{{- end }}
{{- end }}
{{- with $values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}
