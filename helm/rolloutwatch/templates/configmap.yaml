apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "rolloutwatch.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rolloutwatch.labels" (list . "config") | nindent 4 }}
data:
  config.toml: |
    {{- include "rolloutwatch.config" . | nindent 4 }}
