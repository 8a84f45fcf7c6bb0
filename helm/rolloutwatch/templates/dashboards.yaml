{{- $dashboards := .Values.monitoring.dashboards -}}
{{- if $dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "rolloutwatch.fullname" $ }}-dashboard-{{ base $path | trimSuffix ".json" }}
  namespace: {{ $dashboards.namespace | default $.Release.Namespace | quote }}
  labels: {{- mergeOverwrite (include "rolloutwatch.labels" (list $ "dashboards") | fromYaml) $dashboards.labels | toYaml | nindent 4 }}
  {{- with $dashboards.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{- /* Grafana's sidecar puts the files of every chart into one folder. */}}
  rolloutwatch-{{ base $path }}: |
    {{- include "rolloutwatch.linkedFile" (list $ $path) | trim | nindent 4 }}
{{- end }}
{{- end }}
