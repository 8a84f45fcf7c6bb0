{{/* Helm reads every number as a float, and `toToml` then writes 300.0, which is no integer. `toJson` writes 300. */}}
{{- define "rolloutwatch.tomlValue" -}}
{{- $parts := list -}}
{{- if kindIs "map" . -}}
  {{- range $key, $value := . -}}
    {{- if not (kindIs "invalid" $value) -}}
      {{- $parts = append $parts (printf "%s = %s" (toJson $key) (include "rolloutwatch.tomlValue" $value)) -}}
    {{- end -}}
  {{- end -}}
  {{- printf "{%s}" (join ", " $parts) -}}
{{- else if kindIs "slice" . -}}
  {{- range . -}}
    {{- $parts = append $parts (include "rolloutwatch.tomlValue" .) -}}
  {{- end -}}
  {{- printf "[%s]" (join ", " $parts) -}}
{{- else -}}
  {{- toJson . -}}
{{- end -}}
{{- end }}

{{- define "rolloutwatch.config" -}}
# From the chart's `config` values.
{{- range $key, $value := .Values.config }}
{{- if $value }}
{{ $key }} = {{ include "rolloutwatch.tomlValue" $value }}
{{- end }}
{{- end }}
{{- end }}
