{{- if include "rolloutwatch.hasRules" . -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "rolloutwatch.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- mergeOverwrite (include "rolloutwatch.labels" (list . "rules") | fromYaml) (include "rolloutwatch.monitoringLabels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  {{- include "rolloutwatch.linkedFile" (list . "files/rules.yaml") | nindent 2 }}
{{- end }}
