# docs/kubernetes.md is the manual. Set kafka.brokers, or trialKafka.enabled.

# No image is published: build deploy/Dockerfile, and push it where the cluster can pull it.
image:
  repository: rolloutwatch
  tag: ""  # Default: the chart's appVersion.
  pullPolicy: IfNotPresent
imagePullSecrets: []
fullnameOverride: ""

kafka:
  # brokers: host:9092  # Several go in a list, or with commas between them.
  topicPrefix: rolloutwatch
  # Follows from the rest: SASL_SSL with `sasl`, SSL with `tls`, else PLAINTEXT.
  # Set it to SSL for a broker whose authority is public, or to SASL_PLAINTEXT to send the password in the clear.
  securityProtocol: ""
  # Every `secret` in this file names an existing Secret in the release's namespace.
  tls:
    ca:
      secret: ""
      key: ca.crt
    client:
      secret: ""
      certKey: tls.crt
      keyKey: tls.key
  sasl:
    secret: ""
    mechanism: SCRAM-SHA-512
    username: ""  # Default: from the Secret's `usernameKey`.
    usernameKey: username
    passwordKey: password
    # For OAUTHBEARER, set the mechanism and `secret`, whose `tokenKey` holds the token, or set only `tokenProvider`.
    tokenKey: token
    tokenProvider: ""  # `msk` for IAM on Amazon MSK, with `serviceAccountName`. See docs/kafka.md.
    extensions: {}

# Stream workers create the topics. A larger `partitions` grows them; the rest apply to new topics only.
topics:
  partitions: 6
  replication: 0  # 0 is three, or every broker if there are fewer.
  samplesRetentionDays: 7  # Of the rollouts topic too.

# The configuration file of docs/configuration.md, as YAML. For example:
#   checks:
#     reward_missing: {warning: 0.1}
#   rows: {max_bytes: 8589934592}  # Or {enabled: false}, to write and keep no row for each rollout.
#   overrides:
#     - run: "debug-*"
#       checks: {stalled: {mute: true}}
config: {}

# Where people reach the page, for links in alerts and dashboards.
# Default: the Ingress, or else http://127.0.0.1:9847, which is where `kubectl port-forward` puts it.
publicUrl: ""

# The page, the API and /metrics ask for a token. The probes never do.
token:
  secret: ""  # Default: the chart makes one, and keeps it through upgrades.
  key: token
  guardMetrics: true  # Prometheus is given what it needs. With false, /metrics is open to whoever reaches the pods.
  disabled: false  # Serve with no token, as behind a proxy of your own.

# Keep the conversations that workers send with ROLLOUTWATCH_TRANSCRIPTS, and show them to whoever has the token.
transcripts:
  enabled: false

# Take samples over HTTP, from workers that reach no broker. Their token may write and not read. See docs/ingest.md.
ingest:
  enabled: false
  secret: ""  # Default: the chart makes one, and keeps it through upgrades.
  key: token

# For a cluster with no Prometheus: the exporters post incidents to the URL in this Secret. See docs/webhooks.md.
webhook:
  secret: ""
  key: url

# docs/sizing.md says how far these resources go.
stream:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}
  logLevel: info
  extraEnv: []
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  topologySpreadConstraints: []  # Default: over nodes and zones, where the scheduler can.

exporter:
  replicas: 2
  resources:
    requests: {cpu: 500m, memory: 640Mi}
    limits: {memory: 2Gi}
  logLevel: info
  extraEnv: []
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  topologySpreadConstraints: []

# Each exporter's folder of summaries, findings and rows. An exporter that lacks it reads again what Kafka still has.
store:
  size: 20Gi  # Leave room beside config.rows.max_bytes and transcript_bytes, which are 4 and 2 GiB by default.
  # By default the folder is an emptyDir on the node's disk, which lasts as long as its pod.
  # With persistence the exporters are a StatefulSet, and each has a volume that outlasts its pods.
  persistence:
    enabled: false
    storageClass: ""

serviceAccountName: ""  # An existing one, such as one that is bound to an IAM role.

listenAddress: 0.0.0.0  # Use "::" in a cluster with only IPv6.

service:
  type: ClusterIP
  port: 9847
  annotations: {}

ingress:
  enabled: false
  host: ""
  className: ""
  tlsSecret: ""
  annotations: {}

monitoring:
  # For the ServiceMonitor and the PrometheusRule. kube-prometheus-stack wants `release: <its own release's name>`.
  labels: {}
  # With no `labels`, take those that the cluster's Prometheus selects by, if it has only one.
  # Turn it off if you may not list Prometheus objects in every namespace.
  discoverLabels: true
  # Each is made only where the cluster has its kind. With no ServiceMonitor, exporters get scrape annotations.
  serviceMonitor:
    enabled: true
    interval: 30s
    scrapeTimeout: 25s
    metricRelabelings: []
  rules:
    enabled: true
  dashboards:
    enabled: true
    namespace: ""  # Default: the release's.
    labels:
      grafana_dashboard: "1"
    annotations: {}

# Admits the release's namespace, and the peers listed here, to the exporters and the trial Kafka. Nothing else gets in.
networkPolicy:
  enabled: false
  exporterFrom: []  # Prometheus, the ingress controller, and workers that use `ingest`.
  trialKafkaFrom: []  # Rollout workers.
  egress: []  # With any rule here, pods may reach only that, DNS and each other. It must cover Kafka.

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# One broker with no replication, no TLS and no authentication. For production, see examples/strimzi.
trialKafka:
  enabled: false
  image: apache/kafka:4.3.1
  heap: 512m
  resources:
    requests: {cpu: 250m, memory: 1Gi}
    limits: {memory: 1536Mi}
  persistence:
    enabled: true
    size: 20Gi
    storageClass: ""
  nodeSelector: {}
  tolerations: []
