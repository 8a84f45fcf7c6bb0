apiVersion: 1
providers:
  - name: rolloutwatch
    folder: rolloutwatch
    type: file
    options:
      path: /etc/grafana/dashboards
