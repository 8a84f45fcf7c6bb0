{{- $policy := .Values.networkPolicy -}}
{{- if $policy.enabled -}}
# Shuts every pod of the release. The policies below open their ports.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "rolloutwatch.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rolloutwatch.labels" (list . "network") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "rolloutwatch.releaseSelector" . | nindent 6 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  {{- with $policy.egress }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to:
        - podSelector:
            matchLabels: {{- include "rolloutwatch.releaseSelector" $ | nindent 14 }}
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- $servers := dict "exporter" (list 9847 $policy.exporterFrom) }}
{{- if .Values.trialKafka.enabled }}
{{- $_ := set $servers "kafka" (list 9092 $policy.trialKafkaFrom) }}
{{- end }}
{{- range $component, $server := $servers }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "rolloutwatch.fullname" $ }}-{{ $component }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "rolloutwatch.labels" (list $ "network") | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "rolloutwatch.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: {{ first $server }}}]
      from:
        - podSelector: {}
        {{- with last $server }}{{ toYaml . | nindent 8 }}{{ end }}
{{- end }}
{{- end }}
