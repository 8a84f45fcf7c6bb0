{{- if include "rolloutwatch.hasRules" . -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "rolloutwatch.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- mergeOverwrite (include "rolloutwatch.labels" (list . "rules") | fromYaml) (include "rolloutwatch.monitoringLabels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  {{- /* The operator routes by namespace, and an exporter that was never scraped has left no series with that label. */}}
  {{- $scraped := ternary (printf "{namespace=%q}" .Release.Namespace) "" (eq (include "rolloutwatch.hasServiceMonitor" .) "true") }}
  {{- $absent := printf `${1}label_replace(absent(rolloutwatch_ready%s), "namespace", %q, "", "")` $scraped .Release.Namespace }}
  {{- $rules := include "rolloutwatch.linkedFile" (list . "files/rules.yaml") }}
  {{- regexReplaceAll `(alert: RolloutwatchExporterAbsent\s+expr: \|\s+).*\n.*` $rules $absent | nindent 2 }}
{{- end }}
