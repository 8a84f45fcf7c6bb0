{{- $component := list . "doctor" -}}
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "rolloutwatch.fullname" . }}-doctor
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "rolloutwatch.labels" $component | fromYaml) .Values.exporter.podLabels | toYaml | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "rolloutwatch.podDefaults" . | nindent 2 }}
  {{- include "rolloutwatch.placement" .Values.exporter | indent 2 }}
  restartPolicy: Never
  containers:
    - {{ include "rolloutwatch.container" $component | nindent 6 | trim }}
        {{- with .Values.exporter.extraEnv }}{{ toYaml . | nindent 8 }}{{ end }}
      args:
        - doctor
        - --url=http://{{ include "rolloutwatch.fullname" . }}.{{ .Release.Namespace }}.svc:{{ .Values.service.port }}
        - --timeout=60
      resources:
        requests: {cpu: 100m, memory: 128Mi}
        limits: {memory: 256Mi}
  volumes: {{- include "rolloutwatch.volumes" $component | nindent 4 }}
