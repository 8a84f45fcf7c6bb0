# Prometheus rules for rolloutwatch. docs/runbook.md has an entry for each alert.
#
# Replicas export the same numbers, so every rule takes `max` over them. `job` and `namespace` are kept, to tell
# installations apart and to route by.
groups:
  - name: rolloutwatch.findings
    rules:
      # One series for each finding, at the highest severity that a replica which can read its feed reports.
      # While no replica can, the last findings are held: a restart or an outage is not a recovery.
      - record: run:rolloutwatch_finding:max
        expr: |
          max by (job, namespace, run, split, source, check, severity) (
            (rolloutwatch_finding{severity="critical"} unless on (job, instance) rolloutwatch_feed_up == 0)
            or on (job, namespace, run, split, source, check)
            (rolloutwatch_finding{severity="warning"} unless on (job, instance) rolloutwatch_feed_up == 0)
            or on (job, namespace, run, split, source, check)
            (rolloutwatch_finding unless on (job, instance) rolloutwatch_feed_up == 0)
          )
          or (
            run:rolloutwatch_finding:max
            unless on (job, namespace) (rolloutwatch_ready == 1 and rolloutwatch_feed_up == 1)
            and on (job, namespace) last_over_time(rolloutwatch_ready[15m])
          )

      - record: partition:rolloutwatch_commit_age_seconds:min
        expr: time() - max by (job, namespace, partition) (rolloutwatch_last_commit_timestamp_seconds)

      # Records that were in the topic a minute ago and are still not counted. Unlike lag, it is 0 at any healthy rate.
      - record: partition:rolloutwatch_overdue_records:min
        expr: |
          clamp_min(
            max by (job, namespace, partition) (
              rolloutwatch_committed_offset offset 1m + rolloutwatch_lag_records offset 1m
            )
            - max by (job, namespace, partition) (rolloutwatch_committed_offset),
            0
          )

      # No alert here has a `for`: the checks have already weighed the evidence.
      - alert: RolloutRewardMissing
        expr: run:rolloutwatch_finding:max{check="reward_missing"}
        labels: &finding_labels
          severity: "{{ $labels.severity }}"
        annotations:
          summary: Rewards are missing
          description: &finding_description |-
            {{- $finding := printf "{run=%q,split=%q,source=%q,check=%q,severity=%q}"
                  $labels.run $labels.split $labels.source $labels.check $labels.severity -}}
            Run {{ $labels.run }}
            {{- with $labels.split }}, split {{ . }}{{ end }}
            {{- with $labels.source }}, source {{ . }}{{ end }}: {{ $labels.check }}
            {{- range printf "max(rolloutwatch_finding_first_step%s)" $finding | query }} since step {{ printf "%.0f" .Value }}{{ end }}
            {{- range $considered := printf "max(rolloutwatch_finding_considered%s) > 0" $finding | query }}
              {{- range printf "max(rolloutwatch_finding_affected%s)" $finding | query -}}
                , in {{ printf "%.0f of %.0f" .Value $considered.Value }}
                {{- if eq $labels.check "tool_errors" }} tool calls
                {{- else if eq $labels.check "no_learning_signal" }} groups or rollouts
                {{- else }} rollouts{{ end }}
              {{- end }}
            {{- end }}.
          page_url: &run_page |-
            http://127.0.0.1:9847/#run={{ urlquery $labels.run | reReplaceAll "[+]" "%20" }}
            {{- with $labels.split }}&split={{ urlquery . | reReplaceAll "[+]" "%20" }}{{ end }}
            {{- with $labels.source }}&source={{ urlquery . | reReplaceAll "[+]" "%20" }}{{ end }}
          runbook_url: http://127.0.0.1:9847/runbook#rolloutrewardmissing

      - alert: RolloutErrors
        expr: run:rolloutwatch_finding:max{check="rollout_errors"}
        labels: *finding_labels
        annotations:
          summary: Rollouts are raising errors
          description: *finding_description
          page_url: *run_page
          runbook_url: http://127.0.0.1:9847/runbook#rollouterrors

      - alert: RolloutEmptyResponses
        expr: run:rolloutwatch_finding:max{check="empty_responses"}
        labels: *finding_labels
        annotations:
          summary: Responses are empty
          description: *finding_description
          page_url: *run_page
          runbook_url: http://127.0.0.1:9847/runbook#rolloutemptyresponses

      - alert: RolloutNoLearningSignal
        expr: run:rolloutwatch_finding:max{check="no_learning_signal"}
        labels: *finding_labels
        annotations:
          summary: Rewards do not vary, so nothing is learnt
          description: *finding_description
          page_url: *run_page
          runbook_url: http://127.0.0.1:9847/runbook#rolloutnolearningsignal

      - alert: RolloutTruncation
        expr: run:rolloutwatch_finding:max{check="truncation"}
        labels: *finding_labels
        annotations:
          summary: Rollouts are cut off by a length limit
          description: *finding_description
          page_url: *run_page
          runbook_url: http://127.0.0.1:9847/runbook#rollouttruncation

      - alert: RolloutTurnLimit
        expr: run:rolloutwatch_finding:max{check="turn_limit"}
        labels: *finding_labels
        annotations:
          summary: Rollouts are running into the turn cap
          description: *finding_description
          page_url: *run_page
          runbook_url: http://127.0.0.1:9847/runbook#rolloutturnlimit

      - alert: RolloutTurnCollapse
        expr: run:rolloutwatch_finding:max{check="turn_collapse"}
        labels: *finding_labels
        annotations:
          summary: Rollouts take far fewer turns than before
          description: *finding_description
          page_url: *run_page
          runbook_url: http://127.0.0.1:9847/runbook#rolloutturncollapse

      - alert: RolloutDegeneration
        expr: run:rolloutwatch_finding:max{check="degeneration"}
        labels: *finding_labels
        annotations:
          summary: Responses have changed sharply in length, or repeat themselves
          description: *finding_description
          page_url: *run_page
          runbook_url: http://127.0.0.1:9847/runbook#rolloutdegeneration

      - alert: RolloutToolErrors
        expr: run:rolloutwatch_finding:max{check="tool_errors"}
        labels: *finding_labels
        annotations:
          summary: Tool calls are failing
          description: *finding_description
          page_url: *run_page
          runbook_url: http://127.0.0.1:9847/runbook#rollouttoolerrors

      - alert: RolloutSuspectSuccess
        expr: run:rolloutwatch_finding:max{check="suspect_success"}
        labels: *finding_labels
        annotations:
          summary: Failed or empty rollouts get the top reward
          description: *finding_description
          page_url: *run_page
          runbook_url: http://127.0.0.1:9847/runbook#rolloutsuspectsuccess

      - alert: RolloutExtrasMissing
        expr: run:rolloutwatch_finding:max{check="extras_missing"}
        labels: *finding_labels
        annotations:
          summary: An extra is no longer reported
          description: *finding_description
          page_url: *run_page
          runbook_url: http://127.0.0.1:9847/runbook#rolloutextrasmissing

      - alert: RolloutStaleness
        expr: run:rolloutwatch_finding:max{check="staleness"}
        labels: *finding_labels
        annotations:
          summary: Rollouts come from too old a policy
          description: *finding_description
          page_url: *run_page
          runbook_url: http://127.0.0.1:9847/runbook#rolloutstaleness

      - alert: RolloutDiscarded
        expr: run:rolloutwatch_finding:max{check="discarded"}
        labels: *finding_labels
        annotations:
          summary: Rollouts are dropped before training
          description: *finding_description
          page_url: *run_page
          runbook_url: http://127.0.0.1:9847/runbook#rolloutdiscarded

      # These two go by the clock, so a monitor that is behind would raise them for healthy runs.
      - alert: RolloutStalled
        expr: |
          run:rolloutwatch_finding:max{check="stalled"}
          unless on (job, namespace) max_over_time(partition:rolloutwatch_commit_age_seconds:min[2m]) > 120
          unless on (job, namespace) partition:rolloutwatch_overdue_records:min > 0
        labels: *finding_labels
        annotations:
          summary: Samples have stopped arriving
          description: *finding_description
          page_url: *run_page
          runbook_url: http://127.0.0.1:9847/runbook#rolloutstalled

      - alert: RolloutHung
        expr: |
          run:rolloutwatch_finding:max{check="hung_rollouts"}
          unless on (job, namespace) max_over_time(partition:rolloutwatch_commit_age_seconds:min[2m]) > 120
          unless on (job, namespace) partition:rolloutwatch_overdue_records:min > 0
        labels: *finding_labels
        annotations:
          summary: Started rollouts do not finish
          description: *finding_description
          page_url: *run_page
          runbook_url: http://127.0.0.1:9847/runbook#rollouthung

  - name: rolloutwatch.pipeline
    rules:
      - alert: RolloutwatchExporterAbsent
        expr: absent(rolloutwatch_ready)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No exporter is being scraped
          description: >-
            Prometheus has scraped no rolloutwatch exporter for 5 minutes, so no run is watched.
          runbook_url: http://127.0.0.1:9847/runbook#rolloutwatchexporterabsent

      - alert: RolloutwatchKafkaUnreachable
        expr: |
          count by (job, namespace) (rolloutwatch_feed_up == 0)
          unless on (job, namespace) rolloutwatch_feed_up == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No exporter can read Kafka
          description: >-
            No exporter (of {{ printf "%.0f" $value }}) has been able to read Kafka for 2 minutes, so no run is watched.
          runbook_url: http://127.0.0.1:9847/runbook#rolloutwatchkafkaunreachable

      - alert: RolloutwatchExporterUnready
        expr: |
          count by (job, namespace) (rolloutwatch_ready == 0 and rolloutwatch_feed_up == 1)
          unless on (job, namespace) (rolloutwatch_ready == 1 and rolloutwatch_feed_up == 1)
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: No exporter has caught up
          description: >-
            No exporter (of {{ printf "%.0f" $value }} reading) has caught up in 10 minutes, so no run is watched.
          runbook_url: http://127.0.0.1:9847/runbook#rolloutwatchexporterunready

      - alert: RolloutwatchReplicaDegraded
        expr: |
          (rolloutwatch_ready == 0 or rolloutwatch_feed_up == 0)
          and on (job, namespace) (rolloutwatch_ready == 1 and rolloutwatch_feed_up == 1)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: One exporter is unready or cut off from Kafka
          description: >-
            Exporter {{ $labels.instance }} has been unready or cut off from Kafka for 10 minutes.
            Another is watching the runs.
          runbook_url: http://127.0.0.1:9847/runbook#rolloutwatchreplicadegraded

      # The stream app commits every 15 s even when idle. To an exporter that is cut off, every commit looks old.
      - alert: RolloutwatchCommitsStale
        expr: |
          count by (job, namespace) (partition:rolloutwatch_commit_age_seconds:min > 120)
          and on (job, namespace) (rolloutwatch_ready == 1 and rolloutwatch_feed_up == 1)
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The stream app has stopped counting
          description: >-
            {{ printf "%.0f" $value }} partition(s) have had no commit for over 2 minutes, so their runs are not watched.
          runbook_url: http://127.0.0.1:9847/runbook#rolloutwatchcommitsstale

      - alert: RolloutwatchLagging
        expr: |
          sum by (job, namespace) (
            partition:rolloutwatch_overdue_records:min > 0 unless partition:rolloutwatch_commit_age_seconds:min > 120
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The stream app is behind
          description: >-
            {{ printf "%.0f" $value }} record(s) have waited over a minute to be counted, so findings come late.
          runbook_url: http://127.0.0.1:9847/runbook#rolloutwatchlagging

  # These compare a counter with its highest earlier value, or with 0 if it had none. `increase` would miss what was
  # lost before the first scrape, and would take a replica that steps back for a reset.
  - name: rolloutwatch.losses
    rules:
      # Only the runs that lost something, so that looking back an hour stays cheap with many runs.
      - record: run:rolloutwatch_samples_lost:max
        expr: max by (job, namespace, run, reason) (rolloutwatch_samples_lost_total > 0)

      - record: run:rolloutwatch_samples_rejected:max
        expr: max by (job, namespace, run) (rolloutwatch_samples_rejected_total > 0)

      - alert: RolloutwatchSamplesLost
        expr: |
          run:rolloutwatch_samples_lost:max
          - (max_over_time(run:rolloutwatch_samples_lost:max[1h] offset 15m) or 0 * run:rolloutwatch_samples_lost:max)
          > 0
        labels:
          severity: warning
        annotations:
          summary: Workers are losing samples
          description: >-
            Run {{ $labels.run }} lost {{ printf "%.0f" $value }} sample(s) in 15 minutes: {{ $labels.reason }}.
          page_url: *run_page
          runbook_url: http://127.0.0.1:9847/runbook#rolloutwatchsampleslost

      - alert: RolloutwatchSamplesRejected
        expr: |
          run:rolloutwatch_samples_rejected:max
          - (max_over_time(run:rolloutwatch_samples_rejected:max[1h] offset 15m) or 0 * run:rolloutwatch_samples_rejected:max)
          > 0
        labels:
          severity: warning
        annotations:
          summary: Samples have an invalid step
          description: >-
            Run {{ $labels.run }} sent {{ printf "%.0f" $value }} sample(s) with an invalid step in 15 minutes.
          page_url: *run_page
          runbook_url: http://127.0.0.1:9847/runbook#rolloutwatchsamplesrejected

      - alert: RolloutwatchRecordsRejected
        expr: |
          max by (job, namespace, reason) (rolloutwatch_records_rejected_total)
          - max by (job, namespace, reason) (
            max_over_time(rolloutwatch_records_rejected_total[1h] offset 15m) or 0 * rolloutwatch_records_rejected_total
          )
          > 0
        labels:
          severity: warning
        annotations:
          summary: Records cannot be read
          description: >-
            {{ printf "%.0f" $value }} record(s), line(s) or file(s) were skipped in 15 minutes: {{ $labels.reason }}.
          runbook_url: http://127.0.0.1:9847/runbook#rolloutwatchrecordsrejected

      - alert: RolloutwatchRecordsExpired
        expr: |
          max by (job, namespace) (rolloutwatch_records_expired_total)
          - max by (job, namespace) (
            max_over_time(rolloutwatch_records_expired_total[1h] offset 15m) or 0 * rolloutwatch_records_expired_total
          )
          > 0
        labels:
          severity: warning
        annotations:
          summary: Records expired before they were counted
          description: >-
            Retention removed {{ printf "%.0f" $value }} record(s) that were never counted.
          runbook_url: http://127.0.0.1:9847/runbook#rolloutwatchrecordsexpired

      - alert: RolloutwatchTopicRecreated
        expr: |
          max by (job, namespace) (rolloutwatch_topic_recreations_total)
          - max by (job, namespace) (
            max_over_time(rolloutwatch_topic_recreations_total[1h] offset 15m) or 0 * rolloutwatch_topic_recreations_total
          )
          > 0
        labels:
          severity: warning
        annotations:
          summary: The samples topic was recreated or truncated
          description: >-
            {{ printf "%.0f" $value }} partition(s) of the samples topic were recreated or truncated.
            What they held and was not yet counted is lost.
          runbook_url: http://127.0.0.1:9847/runbook#rolloutwatchtopicrecreated
