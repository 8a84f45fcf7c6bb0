{{- $component := list . "exporter" -}}
{{- $values := .Values.exporter -}}
{{- /* `--reuse-values` from a release that had no store leaves these out. */ -}}
{{- $store := .Values.store | default dict -}}
{{- $size := $store.size | default "20Gi" -}}
{{- $persistence := $store.persistence | default dict -}}
{{- /* The exporter takes up the checks' sections by itself, so only the others restart it. */ -}}
{{- $fixed := omit .Values.config "checks" "findings" "overrides" "rules" "signals" -}}
{{- $annotations := dict "checksum/config" ($fixed | toJson | sha256sum) -}}
{{- if not (include "rolloutwatch.hasServiceMonitor" .) -}}
{{- $annotations = merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" "9847" "prometheus.io/path" (include "rolloutwatch.metricsPath" .)) -}}
{{- end -}}
apiVersion: apps/v1
{{- if $persistence.enabled }}
kind: StatefulSet
metadata:
  name: {{ include "rolloutwatch.fullname" . | trunc 43 | trimSuffix "-" }}-exporter
{{- else }}
kind: Deployment
metadata:
  name: {{ include "rolloutwatch.fullname" . }}-exporter
{{- end }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rolloutwatch.labels" $component | nindent 4 }}
spec:
  replicas: {{ $values.replicas }}
  {{- if $persistence.enabled }}
  serviceName: {{ include "rolloutwatch.fullname" . }}
  podManagementPolicy: Parallel
  volumeClaimTemplates:
    - metadata:
        name: store
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $persistence.storageClass }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: {storage: {{ $size | quote }}}
  {{- else }}
  # An old exporter serves until its successor is ready, which can take minutes.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  progressDeadlineSeconds: 3600
  {{- end }}
  selector:
    matchLabels: {{- include "rolloutwatch.selector" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "rolloutwatch.labels" $component | fromYaml) $values.podLabels | toYaml | nindent 8 }}
      annotations: {{- mergeOverwrite $annotations $values.podAnnotations | toYaml | nindent 8 }}
    spec:
      {{- include "rolloutwatch.podDefaults" . | nindent 6 }}
      {{- include "rolloutwatch.placement" $values | indent 6 }}
      topologySpreadConstraints: {{- include "rolloutwatch.spreading" $component | trim | nindent 8 }}
      terminationGracePeriodSeconds: 30
      containers:
        - {{ include "rolloutwatch.container" $component | nindent 10 | trim }}
            - {name: ROLLOUTWATCH_DATA_DIR, value: /var/lib/rolloutwatch/store}
            {{- if not .Values.token.guardMetrics }}
            - {name: ROLLOUTWATCH_GUARD_METRICS, value: "0"}
            {{- end }}
            {{- with $values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          args:
            - serve
            - {{ printf "--host=%s" .Values.listenAddress | quote }}
            - --port=9847
            - --public-url={{ include "rolloutwatch.publicUrl" . }}
            - --log-level={{ $values.logLevel }}
            {{- if (.Values.transcripts | default dict).enabled }}
            - --show-transcripts
            {{- end }}
            {{- if include "rolloutwatch.ingestSecret" . }}
            - --ingest
            {{- end }}
            {{- if .Values.token.disabled }}
            - --no-token
            {{- end }}
          ports:
            - {name: http, containerPort: 9847}
          {{- include "rolloutwatch.probes" . | nindent 10 }}
          lifecycle:
            # Keep answering until the Service has stopped sending requests here.
            preStop:
              exec: {command: [sleep, "5"]}
          resources: {{- toYaml $values.resources | nindent 12 }}
      volumes: {{- include "rolloutwatch.volumes" $component | nindent 8 }}
        {{- if not $persistence.enabled }}
        - name: store
          emptyDir: {sizeLimit: {{ $size | quote }}}
        {{- end }}
