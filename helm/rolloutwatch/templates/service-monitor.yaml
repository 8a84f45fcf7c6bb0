{{- if include "rolloutwatch.hasServiceMonitor" . -}}
{{- $monitor := .Values.monitoring.serviceMonitor -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "rolloutwatch.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- mergeOverwrite (include "rolloutwatch.labels" (list . "exporter") | fromYaml) (include "rolloutwatch.monitoringLabels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "rolloutwatch.selector" (list . "exporter") | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ $monitor.interval }}
      scrapeTimeout: {{ $monitor.scrapeTimeout }}
      {{- if include "rolloutwatch.guardsMetrics" . }}
      authorization:
        credentials: {name: {{ include "rolloutwatch.tokenSecret" . | quote }}, key: {{ .Values.token.key | quote }}}
      {{- end }}
      {{- with $monitor.metricRelabelings }}
      metricRelabelings: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
