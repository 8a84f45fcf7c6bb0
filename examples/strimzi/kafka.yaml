# Three brokers with TLS, passwords and ACLs, for Strimzi 1.x. docs/kubernetes.md has the steps.
apiVersion: kafka.strimzi.io/v1
kind: KafkaNodePool
metadata:
  name: nodes
  labels:
    strimzi.io/cluster: rollouts
spec:
  replicas: 3
  roles: [controller, broker]
  resources:
    requests: {cpu: "1", memory: 4Gi}
    limits: {memory: 4Gi}
  jvmOptions: {"-Xms": 2g, "-Xmx": 2g}
  storage:
    type: persistent-claim
    size: 200Gi  # See docs/sizing.md.
    deleteClaim: false
  template:
    pod:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {strimzi.io/name: rollouts-kafka}
---
apiVersion: kafka.strimzi.io/v1
kind: Kafka
metadata:
  name: rollouts
spec:
  kafka:
    listeners:
      - name: tls
        port: 9093
        type: internal
        tls: true
        authentication: {type: scram-sha-512}
    authorization: {type: simple}
    config:
      auto.create.topics.enable: false
      default.replication.factor: 3
      min.insync.replicas: 2
      offsets.topic.replication.factor: 3
      transaction.state.log.replication.factor: 3
      transaction.state.log.min.isr: 2
  # No topic operator: stream workers create the topics, and keep their partition counts equal.
  entityOperator:
    userOperator: {}
