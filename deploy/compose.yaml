# The whole stack on one machine, watching a simulated run: docker compose --file deploy/compose.yaml up --build
#
#   The page  http://127.0.0.1:9847     Prometheus    http://127.0.0.1:9090
#   Grafana   http://127.0.0.1:3000     Alertmanager  http://127.0.0.1:9093
#
# Your own runs on this machine join in with ROLLOUTWATCH_BROKERS=127.0.0.1:9092.
# The page asks for a password, with any user name. `docker compose --file deploy/compose.yaml logs token` shows it.
name: rolloutwatch

x-rolloutwatch: &rolloutwatch
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    ROLLOUTWATCH_BROKERS: kafka:19092
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-patience: &patience
  interval: 5s
  timeout: 5s
  retries: 6
  start_period: 2m

services:
  kafka:
    image: apache/kafka:4.3.1
    # Any setting here replaces all of the image's defaults.
    environment:
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_NODE_ID: 1
      KAFKA_LISTENERS: INTERNAL://0.0.0.0:19092,HOST://0.0.0.0:9092,CONTROLLER://127.0.0.1:19093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:19093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 1
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      <<: *patience
      test: [CMD, bash, -c, ": < /dev/tcp/127.0.0.1/19092"]
    restart: unless-stopped

  stream:
    <<: *rolloutwatch
    command: [stream, --port=9848]
    stop_grace_period: 30s
    depends_on:
      kafka: {condition: service_healthy}
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:9848/readyz')"]

  # Makes the token at the first start, for the exporter and for Prometheus, which runs as another user.
  token:
    <<: *rolloutwatch
    entrypoint: [python, -c]
    command:
      - |
        import pathlib, secrets
        file = pathlib.Path("/var/lib/rolloutwatch/token")
        if not (file.exists() and file.read_text()):
            file.write_text(secrets.token_urlsafe(24))
            file.chmod(0o644)
        print("The page's password is", file.read_text())
    volumes: ["token:/var/lib/rolloutwatch"]
    restart: "no"

  exporter:
    <<: *rolloutwatch
    command: [serve, --host=0.0.0.0, --port=9847, --data-dir=/var/lib/rolloutwatch/store]
    environment:
      ROLLOUTWATCH_BROKERS: kafka:19092
      ROLLOUTWATCH_TOKEN_FILE: /etc/rolloutwatch-secrets/token
    volumes: ["store:/var/lib/rolloutwatch", "token:/etc/rolloutwatch-secrets:ro"]
    ports: ["127.0.0.1:9847:9847"]
    depends_on:
      token: {condition: service_completed_successfully}
      stream: {condition: service_healthy}
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:9847/readyz')"]

  demo:
    <<: *rolloutwatch
    # Its own page stays inside its container: the exporter serves the one to open.
    command: [demo, "--brokers=kafka:19092", --port=0]
    depends_on:
      stream: {condition: service_healthy}
    restart: "no"

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --web.external-url=http://127.0.0.1:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus/prometheus.yaml:/etc/prometheus/prometheus.yaml:ro
      - ../helm/rolloutwatch/files/rules.yaml:/etc/prometheus/rules.yaml:ro
      - prometheus:/prometheus
      - token:/etc/rolloutwatch-secrets:ro
    depends_on:
      token: {condition: service_completed_successfully}
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --web.external-url=http://127.0.0.1:9093
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./alertmanager:/etc/alertmanager:ro
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.3.1
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fleet.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      # Not ./grafana/dashboards, whose links would point outside the container.
      - ../helm/rolloutwatch/files/dashboards:/etc/grafana/dashboards:ro
    restart: unless-stopped

volumes:
  kafka:
  prometheus:
  store:
  token:
