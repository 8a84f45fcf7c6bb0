{{- $name := include "rolloutwatch.ingestSecret" . -}}
{{- if and $name (not (.Values.ingest | default dict).secret) -}}
{{- $key := include "rolloutwatch.ingestKey" . -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rolloutwatch.labels" (list . "exporter") | nindent 4 }}
data:
  {{ $key | quote }}: {{ lookup "v1" "Secret" .Release.Namespace $name | dig "data" $key (randAlphaNum 32 | b64enc) }}
{{- end }}
