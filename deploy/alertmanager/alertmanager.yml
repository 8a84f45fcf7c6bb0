# An example: one notification for each run, holding all of its alerts. Alerts about the pipeline as a whole have no
# run, and so form one group of their own.
route:
  receiver: webhook # Or slack.
  group_by: [run]
  group_wait: 10s
  group_interval: 1m
  repeat_interval: 4h

inhibit_rules:
  # A finding that turns critical ends its warning. Without this, that would be announced as a recovery.
  - source_matchers: [severity="critical"]
    target_matchers: [severity="warning"]
    equal: [alertname, job, namespace, run, split, source, rule]
  # RolloutWarning repeats warnings that a broader rule than the one above would silence, so here it is not needed.
  - source_matchers: [alertname!="RolloutWarning", check!=""]
    target_matchers: [alertname="RolloutWarning"]
    equal: [job, namespace, run, split, source, check, rule]

receivers:
  - name: webhook
    webhook_configs:
      - url: http://127.0.0.1:5001/alerts
        send_resolved: true

  # Names come from training code, so &, < and > are escaped: a run called <!channel> notifies nobody.
  - name: slack
    slack_configs:
      - api_url_file: /etc/alertmanager/slack-webhook-url
        send_resolved: true
        title: &title >-
          {{ or .GroupLabels.run "rolloutwatch" | reReplaceAll "&" "&amp;" | reReplaceAll "<" "&lt;" | reReplaceAll ">" "&gt;" }}:
          {{ len .Alerts.Firing }} firing
        fallback: *title
        text: |-
          {{ range .Alerts -}}
          [{{ if eq .Status "firing" }}{{ .Labels.severity }}{{ else }}resolved{{ end }}] {{ .Annotations.summary }}.
          {{ .Annotations.description | reReplaceAll "&" "&amp;" | reReplaceAll "<" "&lt;" | reReplaceAll ">" "&gt;" }}
          {{ with .Annotations.page_url }}<{{ . | reReplaceAll "&" "&amp;" }}|Examples> {{ end }}<{{ .Annotations.runbook_url }}|Runbook>
          {{ end }}
        mrkdwn_in: [pretext] # Not the text, where _ and * in a name would become formatting.
