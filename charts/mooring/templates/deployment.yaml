{{- $pod := .Values.fleetAgent -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fleet-agent
  {{- include "mooring.metadata" . | nindent 2 }}
spec:
  replicas: {{ int .Values.agent.replicas }}
  # The old pod stays until the new one has shown that it does not crash.
  minReadySeconds: 10
  {{- if $pod.hostNetwork }}
  # Two pods on one node would want the same ports.
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  {{- end }}
  selector:
    matchLabels:
      app: fleet-agent
  template:
    metadata:
      labels:
        {{- merge (dict "app" "fleet-agent") (include "mooring.labels" . | fromYaml) $pod.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "checksum/config" (print (include "mooring.config" .) (include "mooring.notifyData" .) | sha256sum)) $pod.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: fleet-agent
      {{- /* `helm upgrade --reuse-values` from an older chart has no such value. */}}
      terminationGracePeriodSeconds: {{ $pod.terminationGracePeriodSeconds | default 660 | int }}
      {{- with .Values.global.cattle.imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ if kindIs "string" . }}{{ quote . }}{{ else }}{{ quote .name }}{{ end }}
        {{- end }}
      {{- end }}
      {{- with $pod.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- if $pod.hostNetwork }}
      hostNetwork: true
      {{- end }}
      nodeSelector:
        {{- merge (dict) $pod.nodeSelector (dict "kubernetes.io/os" "linux") | toYaml | nindent 8 }}
      tolerations:
        - {key: cattle.io/os, operator: Equal, value: linux, effect: NoSchedule}
        {{- with $pod.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with $pod.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if not .Values.disableSecurityContext }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      {{- end }}
      containers:
        - name: fleet-agent
          image: {{ include "mooring.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          # No arguments: they would outlive a change of image, and Fleet's agent refuses flags that it does not know.
          command: [fleetagent]
          env:
            {{- include "mooring.env" . | nindent 12 }}
          {{- if .Values.metrics.enabled }}
          ports:
            - name: metrics
              containerPort: {{ int .Values.metrics.port }}
          {{- end }}
          {{- if .Values.probes.liveness }}
          livenessProbe:
            httpGet:
              path: /healthz
              port: {{ int .Values.probes.port }}
            periodSeconds: 20
            timeoutSeconds: 5
            failureThreshold: 6
          {{- end }}
          {{- if .Values.probes.readiness }}
          readinessProbe:
            httpGet:
              path: /readyz
              port: {{ int .Values.probes.port }}
            periodSeconds: 10
            timeoutSeconds: 5
          {{- end }}
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- if not .Values.disableSecurityContext }}
          securityContext:
            allowPrivilegeEscalation: false
            privileged: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          {{- end }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: kube, mountPath: /.kube}
            {{- if .Values.upstream.kubeconfigSecret }}
            - {name: upstream, mountPath: /upstream, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: kube, emptyDir: {}}
        {{- with .Values.upstream.kubeconfigSecret }}
        - name: upstream
          secret:
            secretName: {{ quote . }}
            items:
              - key: {{ quote $.Values.upstream.kubeconfigKey }}
                path: kubeconfig
        {{- end }}
