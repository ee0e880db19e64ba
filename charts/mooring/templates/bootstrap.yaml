{{- if .Values.upstream.kubeconfigSecret }}
  {{- if .Values.token }}
    {{- fail "set either token, to register with a manager, or upstream.kubeconfigSecret, but not both" }}
  {{- end }}
{{- else if .Values.token }}
  {{- range list "apiServerURL" "tokenName" "clusterNamespace" "systemRegistrationNamespace" }}
    {{- if not (index $.Values .) }}
      {{- fail (printf "%s is needed to register: pass the values file of a ClusterRegistrationToken" .) }}
    {{- end }}
  {{- end }}
  {{- if not (include "mooring.tokenIsSpent" .) }}
# The agent deletes this once it has registered.
apiVersion: v1
kind: Secret
metadata:
  name: fleet-agent-bootstrap
  {{- include "mooring.metadata" . | nindent 2 }}
data:
  {{- range list "apiServerURL" "apiServerCA" "token" "tokenName" "clusterNamespace" "systemRegistrationNamespace" }}
  {{ . }}: {{ index $.Values . | default "" | b64enc | quote }}
  {{- end }}
  {{- end }}
{{- else if lookup "v1" "Namespace" "" "kube-system" }}
  {{- /* Only with a cluster to ask, so that `helm template` and `helm lint` need no token. */}}
  {{- if not (or (lookup "v1" "Secret" .Release.Namespace "fleet-agent") (lookup "v1" "Secret" .Release.Namespace "fleet-agent-bootstrap")) }}
    {{- fail "this cluster has not registered: pass the values file of a ClusterRegistrationToken, or set upstream.kubeconfigSecret" }}
  {{- end }}
{{- end }}
