{{- range list "stream" "exporter" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "rolloutwatch.fullname" $ }}-{{ . }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "rolloutwatch.labels" (list $ .) | nindent 4 }}
spec:
  maxUnavailable: 1
  # No worker is ready while Kafka is away, and that must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "rolloutwatch.selector" (list $ .) | nindent 6 }}
{{- end }}
