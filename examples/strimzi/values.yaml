# The chart's values for the cluster beside this file, installed in the same namespace.
kafka:
  brokers: rollouts-kafka-bootstrap:9093
  tls:
    ca:
      secret: rollouts-cluster-ca-cert
  sasl:
    secret: rolloutwatch-monitor
    username: rolloutwatch-monitor
topics:
  partitions: 12
  replication: 3
