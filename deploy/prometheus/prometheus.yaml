# For deploy/compose.yaml.
global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [rules.yaml]

scrape_configs:
  - job_name: rolloutwatch
    authorization:
      credentials_file: /etc/rolloutwatch-secrets/token
    static_configs:
      - targets: ["exporter:9847"]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]
