image: {repository: team/rolloutwatch, tag: "7", pullPolicy: Always}
imagePullSecrets: [{name: registry}]
kafka:
  brokers: [kafka-0:9093, kafka-1:9093]
  topicPrefix: team.a
  securityProtocol: SASL_SSL
  tls:
    ca: {secret: kafka-ca}
    client: {secret: kafka-client}
  sasl: {secret: kafka-user, mechanism: PLAIN}
topics: {partitions: 12, replication: 3, samplesRetentionDays: 2}
config:
  fold: {history_seconds: 31536000}
  rows: {max_bytes: 8589934592}
  export: {recent_steps: 0}
  stop_reasons:
    length: [length, 'said "1.0" \ <enough> é']
  checks:
    reward_missing: {warning: 0.1, critical: 1}
    suspect_success: {share: 0.0000001}
    staleness: {max_lag: null}
  overrides:
    - run: "debug-*"
      checks:
        stalled: {mute: true}
    - source: swe
      checks:
        tool_errors: {calls: 2000000}
token: {secret: page-token}
ingest: {enabled: true}
serviceAccountName: default
store: {size: 50Gi}
stream: &workload
  replicas: 3
  logLevel: warning
  extraEnv: [{name: ROLLOUTWATCH_ERROR_MESSAGES, value: "off"}]
  podAnnotations: {team: rl}
  podLabels: {team: rl}
  nodeSelector: {pool: cpu}
  tolerations: [{key: monitoring, operator: Exists}]
  affinity:
    nodeAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - {weight: 1, preference: {matchExpressions: [{key: spot, operator: DoesNotExist}]}}
  priorityClassName: system-cluster-critical
  topologySpreadConstraints: [{topologyKey: rack, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {}}]
exporter: *workload
listenAddress: "::"
service: {type: NodePort, port: 80, annotations: {team: rl}}
ingress: {enabled: true, host: rollouts.example.com, className: nginx, tlsSecret: page-tls, annotations: {team: rl}}
monitoring:
  labels: {release: metrics}
  serviceMonitor:
    metricRelabelings: [{action: drop, sourceLabels: [__name__], regex: rolloutwatch_latest_extra_mean}]
  dashboards: {annotations: {grafana_folder: rolloutwatch}}
networkPolicy:
  enabled: true
  exporterFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
  egress: [{ports: [{port: 9093}]}]
