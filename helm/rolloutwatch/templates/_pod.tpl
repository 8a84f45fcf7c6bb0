{{/* The variables that say where Kafka is, as a mapping. Rollout workers need the same ones. */}}
{{- define "rolloutwatch.kafkaVariables" -}}
{{- $kafka := .Values.kafka -}}
ROLLOUTWATCH_BROKERS: {{ include "rolloutwatch.brokers" . | quote }}
ROLLOUTWATCH_TOPIC_PREFIX: {{ $kafka.topicPrefix | quote }}
{{- with $kafka.securityProtocol }}
ROLLOUTWATCH_SECURITY_PROTOCOL: {{ . }}
{{- end }}
{{- with $kafka.sasl.extensions }}
{{- $pairs := list }}
{{- range $name, $value := . }}{{ $pairs = append $pairs (printf "%s=%s" $name $value) }}{{ end }}
ROLLOUTWATCH_SASL_EXTENSIONS: {{ join "," $pairs | quote }}
{{- end }}
{{- if and $kafka.sasl.tokenProvider $kafka.sasl.secret }}
{{- fail "set kafka.sasl.tokenProvider or kafka.sasl.secret, not both" }}
{{- else if $kafka.sasl.tokenProvider }}
ROLLOUTWATCH_SASL_MECHANISM: OAUTHBEARER
ROLLOUTWATCH_SASL_TOKEN_PROVIDER: {{ $kafka.sasl.tokenProvider | quote }}
{{- else if $kafka.sasl.secret }}
ROLLOUTWATCH_SASL_MECHANISM: {{ $kafka.sasl.mechanism }}
{{- else if or $kafka.sasl.username (eq $kafka.sasl.mechanism "OAUTHBEARER") (hasPrefix "SASL" $kafka.securityProtocol) }}
{{- fail "SASL needs kafka.sasl.secret, the name of a Secret that holds the password or token, or else kafka.sasl.tokenProvider" }}
{{- end }}
{{- end }}

{{/* What a component needs from Secrets, by variable. Files, unlike variables, follow a Secret that is rotated. */}}
{{- define "rolloutwatch.secretFiles" -}}
{{- $values := (first .).Values -}}
{{- $tls := $values.kafka.tls -}}
{{- $sasl := $values.kafka.sasl -}}
{{- with $tls.ca.secret }}
TLS_CA: {{ list . $tls.ca.key | toJson }}
{{- end }}
{{- with $tls.client.secret }}
TLS_CERT: {{ list . $tls.client.certKey | toJson }}
TLS_KEY: {{ list . $tls.client.keyKey | toJson }}
{{- end }}
{{- with $sasl.secret }}
{{- if eq $sasl.mechanism "OAUTHBEARER" }}
SASL_TOKEN: {{ list . ($sasl.tokenKey | default "token") | toJson }}
{{- else }}
SASL_PASSWORD: {{ list . $sasl.passwordKey | toJson }}
{{- if not $sasl.username }}
SASL_USERNAME: {{ list . $sasl.usernameKey | toJson }}
{{- end }}
{{- end }}
{{- end }}
{{- if and (not $values.token.disabled) (ne (last .) "stream") }}
TOKEN: {{ list (include "rolloutwatch.tokenSecret" (first .)) $values.token.key | toJson }}
{{- end }}
{{- if and (include "rolloutwatch.ingestSecret" (first .)) (eq (last .) "exporter") }}
INGEST_TOKEN: {{ list (include "rolloutwatch.ingestSecret" (first .)) (include "rolloutwatch.ingestKey" (first .)) | toJson }}
{{- end }}
{{- if and $values.webhook.secret (eq (last .) "exporter") }}
WEBHOOK: {{ list $values.webhook.secret $values.webhook.key | toJson }}
{{- end }}
{{- end }}

{{/* Ends with `env`, so that a caller can add to it. */}}
{{- define "rolloutwatch.container" -}}
{{- $root := first . -}}
{{- $secrets := include "rolloutwatch.secretFiles" . | fromYaml -}}
name: {{ last . }}
image: {{ include "rolloutwatch.image" $root | quote }}
imagePullPolicy: {{ $root.Values.image.pullPolicy }}
command: [rolloutwatch]
securityContext: {{- toYaml $root.Values.securityContext | nindent 2 }}
volumeMounts:
  - {name: config, mountPath: /etc/rolloutwatch, readOnly: true}
  - {name: tmp, mountPath: /tmp}
  {{- if eq (last .) "exporter" }}
  - {name: store, mountPath: /var/lib/rolloutwatch}
  {{- end }}
  {{- if $secrets }}
  - {name: secrets, mountPath: /etc/rolloutwatch-secrets, readOnly: true}
  {{- end }}
env:
  - {name: TMPDIR, value: /tmp}
  - {name: ROLLOUTWATCH_DIR, value: /tmp/rolloutwatch}
  - {name: ROLLOUTWATCH_CONFIG, value: /etc/rolloutwatch/config.toml}
  {{- range $name, $value := include "rolloutwatch.kafkaVariables" $root | fromYaml }}
  - {name: {{ $name }}, value: {{ $value | quote }}}
  {{- end }}
  {{- with $root.Values.kafka.sasl.username }}
  - {name: ROLLOUTWATCH_SASL_USERNAME, value: {{ . | quote }}}
  {{- end }}
  {{- range $name, $_ := $secrets }}
  - {name: ROLLOUTWATCH_{{ $name }}_FILE, value: /etc/rolloutwatch-secrets/{{ lower $name }}}
  {{- end }}
{{- end }}

{{- define "rolloutwatch.volumes" -}}
- name: config
  configMap:
    name: {{ include "rolloutwatch.fullname" (first .) }}
- name: tmp
  emptyDir: {sizeLimit: 64Mi}
{{- with include "rolloutwatch.secretFiles" . | fromYaml }}
- name: secrets
  projected:
    sources:
      {{- range $name, $source := . }}
      - secret:
          name: {{ first $source | quote }}
          items: [{key: {{ last $source | quote }}, path: {{ lower $name }}}]
      {{- end }}
{{- end }}
{{- end }}

{{- define "rolloutwatch.podDefaults" -}}
automountServiceAccountToken: false
{{- /* Otherwise a Service called rolloutwatch sets ROLLOUTWATCH_PORT and more in every pod. */}}
enableServiceLinks: false
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- with .Values.serviceAccountName }}
serviceAccountName: {{ . | quote }}
{{- end }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Takes a component's values. */}}
{{- define "rolloutwatch.placement" -}}
{{- range $key, $value := pick . "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "rolloutwatch.spreading" -}}
{{- with (index (first .).Values (last .)).topologySpreadConstraints -}}
{{ toYaml . }}
{{- else -}}
{{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
- topologyKey: {{ . }}
  maxSkew: 1
  whenUnsatisfiable: ScheduleAnyway
  labelSelector:
    matchLabels: {{- include "rolloutwatch.selector" $ | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}

{{/* Neither process is restarted for an outage of Kafka, nor for being slow to catch up. */}}
{{- define "rolloutwatch.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 60
livenessProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 15
  timeoutSeconds: 10
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: http}
  periodSeconds: 5
  timeoutSeconds: 5
  failureThreshold: 6
{{- end }}
