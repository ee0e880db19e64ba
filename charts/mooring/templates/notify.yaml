{{- with include "mooring.notifyData" . }}
  {{- if ($.Values.notify).secret }}
    {{- fail "set either notify.secret, or mooring.notifyUrl and mooring.notifyHmacKey, but not both" }}
  {{- end }}
  {{- if not $.Values.mooring.notifyUrl }}
    {{- fail "mooring.notifyHmacKey needs mooring.notifyUrl" }}
  {{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: mooring-notify
  {{- include "mooring.metadata" $ | nindent 2 }}
data:
  {{- . | nindent 2 }}
{{- end }}
