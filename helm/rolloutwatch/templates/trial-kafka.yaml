{{- if .Values.trialKafka.enabled -}}
{{- $kafka := .Values.trialKafka -}}
{{- $name := printf "%s-kafka" (include "rolloutwatch.fullname" .) -}}
{{- $component := list . "kafka" -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rolloutwatch.labels" $component | nindent 4 }}
data:
  server.properties: |
    {{- include "rolloutwatch.trialKafkaSettings" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rolloutwatch.labels" $component | nindent 4 }}
spec:
  # The broker reaches itself by this name to end transactions, before it is ready too.
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "rolloutwatch.selector" $component | nindent 4 }}
  ports:
    - {name: kafka, port: 9092, targetPort: kafka}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "rolloutwatch.labels" $component | nindent 4 }}
spec:
  replicas: 1
  serviceName: {{ $name }}
  selector:
    matchLabels: {{- include "rolloutwatch.selector" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "rolloutwatch.selector" $component | nindent 8 }}
      annotations:
        checksum/config: {{ include "rolloutwatch.trialKafkaSettings" . | sha256sum | quote }}
    spec:
      {{- include "rolloutwatch.podDefaults" . | nindent 6 }}
      {{- include "rolloutwatch.placement" $kafka | indent 6 }}
      terminationGracePeriodSeconds: 60
      # Java is started directly, because the image's scripts write to its root file system.
      initContainers:
        - name: format
          {{- include "rolloutwatch.trialKafkaContainer" . | nindent 10 }}
          args:
            - kafka.tools.StorageTool
            - format
            - --ignore-formatted
            - --cluster-id=cm9sbG91dHdhdGNoLXRyeQ
            - --config=/etc/trial-kafka/server.properties
      containers:
        - name: kafka
          {{- include "rolloutwatch.trialKafkaContainer" . | nindent 10 }}
          args: [kafka.Kafka, /etc/trial-kafka/server.properties]
          ports:
            - {name: kafka, containerPort: 9092}
          startupProbe:
            tcpSocket: {port: kafka}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            tcpSocket: {port: kafka}
          livenessProbe:
            tcpSocket: {port: kafka}
            failureThreshold: 6
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
        {{- if not $kafka.persistence.enabled }}
        - name: data
          emptyDir: {}
        {{- end }}
  {{- if $kafka.persistence.enabled }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $kafka.persistence.storageClass }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: {storage: {{ $kafka.persistence.size }}}
  {{- end }}
{{- end }}
