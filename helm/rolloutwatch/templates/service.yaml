apiVersion: v1
kind: Service
metadata:
  name: {{ include "rolloutwatch.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rolloutwatch.labels" (list . "exporter") | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "rolloutwatch.selector" (list . "exporter") | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
