{{- if not (or .Values.token.secret .Values.token.disabled) -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "rolloutwatch.tokenSecret" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rolloutwatch.labels" (list . "exporter") | nindent 4 }}
data:
  {{ .Values.token.key | quote }}: {{ include "rolloutwatch.token" . | b64enc }}
{{- end }}
