{{/* The name of the Secret that holds the token. Empty where there is none. */}}
{{- define "rolloutwatch.tokenSecret" -}}
{{- $token := .Values.token -}}
{{- if not $token.disabled -}}
{{ $token.secret | default (printf "%s-token" (include "rolloutwatch.fullname" .)) }}
{{- else if $token.secret -}}
{{ fail "set token.secret or token.disabled, not both" }}
{{- end -}}
{{- end }}

{{- define "rolloutwatch.guardsMetrics" -}}
{{- if and .Values.token.guardMetrics (not .Values.token.disabled) }}true{{ end -}}
{{- end }}

{{/* The token that the cluster has, or a new one for the chart's own Secret. Empty if yours cannot be read. */}}
{{- define "rolloutwatch.token" -}}
{{- $token := .Values.token -}}
{{- $stored := lookup "v1" "Secret" .Release.Namespace (include "rolloutwatch.tokenSecret" .) | dig "data" $token.key "" -}}
{{- if $stored -}}
{{ b64dec $stored | trimAll "\r\n" }}
{{- else if not $token.secret -}}
{{- /* Every template that asks must get the same one. */ -}}
{{- $_ := set $token "made" ($token.made | default (randAlphaNum 32)) -}}
{{ $token.made }}
{{- end -}}
{{- end }}

{{/* Annotations can carry no header, so their path holds a key that opens /metrics and nothing else. */}}
{{- define "rolloutwatch.metricsPath" -}}
/metrics
{{- if include "rolloutwatch.guardsMetrics" . -}}
{{- with include "rolloutwatch.token" . }}/{{ printf "metrics %s" . | sha256sum }}{{ end -}}
{{- end -}}
{{- end }}

{{/* The name of the Secret that holds the workers' token. Empty without ingest. `--reuse-values` may leave out any key. */}}
{{- define "rolloutwatch.ingestSecret" -}}
{{- $ingest := .Values.ingest | default dict -}}
{{- if $ingest.enabled }}{{ $ingest.secret | default (printf "%s-ingest" (include "rolloutwatch.fullname" .)) }}{{ end -}}
{{- end }}

{{- define "rolloutwatch.ingestKey" -}}
{{ .Values.ingest.key | default "token" }}
{{- end }}
