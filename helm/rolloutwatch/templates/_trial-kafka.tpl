{{- define "rolloutwatch.trialKafkaSettings" -}}
{{- $address := .Values.listenAddress -}}
process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://{{ ternary (printf "[%s]" $address) $address (contains ":" $address) }}:9092,CONTROLLER://127.0.0.1:9093
advertised.listeners=PLAINTEXT://{{ include "rolloutwatch.brokers" . }}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
controller.listener.names=CONTROLLER
controller.quorum.voters=1@127.0.0.1:9093
# A folder of its own: Kafka refuses the lost+found of a volume's root.
log.dirs=/var/lib/kafka/data/log
auto.create.topics.enable=false
group.initial.rebalance.delay.ms=0
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
{{- end }}

{{- define "rolloutwatch.trialKafkaContainer" -}}
{{- $kafka := .Values.trialKafka -}}
image: {{ $kafka.image | quote }}
command: [java, -Xmx{{ $kafka.heap }}, -XX:+ExitOnOutOfMemoryError, -Dlog4j2.level=INFO, -cp, /opt/kafka/libs/*]
securityContext: {{- toYaml .Values.securityContext | nindent 2 }}
resources: {{- toYaml $kafka.resources | nindent 2 }}
volumeMounts:
  - {name: config, mountPath: /etc/trial-kafka, readOnly: true}
  - {name: data, mountPath: /var/lib/kafka/data}
  - {name: tmp, mountPath: /tmp}
{{- end }}
