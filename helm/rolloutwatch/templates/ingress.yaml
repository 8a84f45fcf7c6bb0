{{- $ingress := .Values.ingress -}}
{{- if $ingress.enabled -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "rolloutwatch.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rolloutwatch.labels" (list . "exporter") | nindent 4 }}
  {{- with $ingress.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  {{- with $ingress.tlsSecret }}
  tls:
    - {hosts: [{{ $ingress.host | quote }}], secretName: {{ . | quote }}}
  {{- end }}
  rules:
    - host: {{ required "ingress.enabled needs ingress.host" $ingress.host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "rolloutwatch.fullname" . }}
                port: {name: http}
{{- end }}
