# promtool test rules deploy/prometheus/rules_test.yaml
rule_files: [rules.yaml]
evaluation_interval: 1m
group_eval_order: [rolloutwatch.findings, rolloutwatch.pipeline, rolloutwatch.losses]

tests:
  - name: reward_missing alerts for as long as its finding is exported
    interval: 1m
    input_series:
      - series: 'rolloutwatch_finding{run="r",split="train",check="reward_missing",severity="warning"}'
        values: _ 1 stale
      - series: 'rolloutwatch_finding_first_step{run="r",split="train",check="reward_missing",severity="warning"}'
        values: _ 7 stale
      - series: 'rolloutwatch_finding_affected{run="r",split="train",check="reward_missing",severity="warning"}'
        values: _ 40 stale
      - series: 'rolloutwatch_finding_considered{run="r",split="train",check="reward_missing",severity="warning"}'
        values: _ 256 stale
    alert_rule_test:
      - {alertname: RolloutRewardMissing, eval_time: 0m, exp_alerts: []}
      - alertname: RolloutRewardMissing
        eval_time: 1m
        exp_alerts:
          - exp_labels: {run: r, split: train, check: reward_missing, severity: warning}
            exp_annotations:
              summary: Rewards are missing
              description: 'Run r, split train: reward_missing since step 7, in 40 of 256 rollouts.'
              page_url: http://127.0.0.1:9847/#run=r&split=train
              runbook_url: http://127.0.0.1:9847/runbook#rolloutrewardmissing
      - {alertname: RolloutRewardMissing, eval_time: 2m, exp_alerts: []}

  - name: rollout_errors alerts for as long as its finding is exported
    interval: 1m
    input_series:
      - series: 'rolloutwatch_finding{run="r",split="train",check="rollout_errors",severity="warning"}'
        values: _ 1 stale
      - series: 'rolloutwatch_finding_first_step{run="r",split="train",check="rollout_errors",severity="warning"}'
        values: _ 7 stale
      - series: 'rolloutwatch_finding_affected{run="r",split="train",check="rollout_errors",severity="warning"}'
        values: _ 40 stale
      - series: 'rolloutwatch_finding_considered{run="r",split="train",check="rollout_errors",severity="warning"}'
        values: _ 256 stale
    alert_rule_test:
      - {alertname: RolloutErrors, eval_time: 0m, exp_alerts: []}
      - alertname: RolloutErrors
        eval_time: 1m
        exp_alerts:
          - exp_labels: {run: r, split: train, check: rollout_errors, severity: warning}
            exp_annotations:
              summary: Rollouts are raising errors
              description: 'Run r, split train: rollout_errors since step 7, in 40 of 256 rollouts.'
              page_url: http://127.0.0.1:9847/#run=r&split=train
              runbook_url: http://127.0.0.1:9847/runbook#rollouterrors
      - {alertname: RolloutErrors, eval_time: 2m, exp_alerts: []}

  - name: empty_responses alerts for as long as its finding is exported
    interval: 1m
    input_series:
      - series: 'rolloutwatch_finding{run="r",split="train",check="empty_responses",severity="warning"}'
        values: _ 1 stale
      - series: 'rolloutwatch_finding_first_step{run="r",split="train",check="empty_responses",severity="warning"}'
        values: _ 7 stale
      - series: 'rolloutwatch_finding_affected{run="r",split="train",check="empty_responses",severity="warning"}'
        values: _ 40 stale
      - series: 'rolloutwatch_finding_considered{run="r",split="train",check="empty_responses",severity="warning"}'
        values: _ 256 stale
    alert_rule_test:
      - {alertname: RolloutEmptyResponses, eval_time: 0m, exp_alerts: []}
      - alertname: RolloutEmptyResponses
        eval_time: 1m
        exp_alerts:
          - exp_labels: {run: r, split: train, check: empty_responses, severity: warning}
            exp_annotations:
              summary: Responses are empty
              description: 'Run r, split train: empty_responses since step 7, in 40 of 256 rollouts.'
              page_url: http://127.0.0.1:9847/#run=r&split=train
              runbook_url: http://127.0.0.1:9847/runbook#rolloutemptyresponses
      - {alertname: RolloutEmptyResponses, eval_time: 2m, exp_alerts: []}

  - name: no_learning_signal alerts for as long as its finding is exported
    interval: 1m
    input_series:
      - series: 'rolloutwatch_finding{run="r",split="train",check="no_learning_signal",severity="warning"}'
        values: _ 1 stale
      - series: 'rolloutwatch_finding_first_step{run="r",split="train",check="no_learning_signal",severity="warning"}'
        values: _ 7 stale
      - series: 'rolloutwatch_finding_affected{run="r",split="train",check="no_learning_signal",severity="warning"}'
        values: _ 40 stale
      - series: 'rolloutwatch_finding_considered{run="r",split="train",check="no_learning_signal",severity="warning"}'
        values: _ 256 stale
    alert_rule_test:
      - {alertname: RolloutNoLearningSignal, eval_time: 0m, exp_alerts: []}
      - alertname: RolloutNoLearningSignal
        eval_time: 1m
        exp_alerts:
          - exp_labels: {run: r, split: train, check: no_learning_signal, severity: warning}
            exp_annotations:
              summary: Rewards do not vary, so nothing is learnt
              description: 'Run r, split train: no_learning_signal since step 7, in 40 of 256 groups or rollouts.'
              page_url: http://127.0.0.1:9847/#run=r&split=train
              runbook_url: http://127.0.0.1:9847/runbook#rolloutnolearningsignal
      - {alertname: RolloutNoLearningSignal, eval_time: 2m, exp_alerts: []}

  - name: truncation alerts for as long as its finding is exported
    interval: 1m
    input_series:
      - series: 'rolloutwatch_finding{run="r",split="train",check="truncation",severity="warning"}'
        values: _ 1 stale
      - series: 'rolloutwatch_finding_first_step{run="r",split="train",check="truncation",severity="warning"}'
        values: _ 7 stale
      - series: 'rolloutwatch_finding_affected{run="r",split="train",check="truncation",severity="warning"}'
        values: _ 40 stale
      - series: 'rolloutwatch_finding_considered{run="r",split="train",check="truncation",severity="warning"}'
        values: _ 256 stale
    alert_rule_test:
      - {alertname: RolloutTruncation, eval_time: 0m, exp_alerts: []}
      - alertname: RolloutTruncation
        eval_time: 1m
        exp_alerts:
          - exp_labels: {run: r, split: train, check: truncation, severity: warning}
            exp_annotations:
              summary: Rollouts are cut off by a length limit
              description: 'Run r, split train: truncation since step 7, in 40 of 256 rollouts.'
              page_url: http://127.0.0.1:9847/#run=r&split=train
              runbook_url: http://127.0.0.1:9847/runbook#rollouttruncation
      - {alertname: RolloutTruncation, eval_time: 2m, exp_alerts: []}

  - name: turn_limit alerts for as long as its finding is exported
    interval: 1m
    input_series:
      - series: 'rolloutwatch_finding{run="r",split="train",check="turn_limit",severity="warning"}'
        values: _ 1 stale
      - series: 'rolloutwatch_finding_first_step{run="r",split="train",check="turn_limit",severity="warning"}'
        values: _ 7 stale
      - series: 'rolloutwatch_finding_affected{run="r",split="train",check="turn_limit",severity="warning"}'
        values: _ 40 stale
      - series: 'rolloutwatch_finding_considered{run="r",split="train",check="turn_limit",severity="warning"}'
        values: _ 256 stale
    alert_rule_test:
      - {alertname: RolloutTurnLimit, eval_time: 0m, exp_alerts: []}
      - alertname: RolloutTurnLimit
        eval_time: 1m
        exp_alerts:
          - exp_labels: {run: r, split: train, check: turn_limit, severity: warning}
            exp_annotations:
              summary: Rollouts are running into the turn cap
              description: 'Run r, split train: turn_limit since step 7, in 40 of 256 rollouts.'
              page_url: http://127.0.0.1:9847/#run=r&split=train
              runbook_url: http://127.0.0.1:9847/runbook#rolloutturnlimit
      - {alertname: RolloutTurnLimit, eval_time: 2m, exp_alerts: []}

  - name: turn_collapse alerts for as long as its finding is exported
    interval: 1m
    input_series:
      - series: 'rolloutwatch_finding{run="r",split="train",check="turn_collapse",severity="warning"}'
        values: _ 1 stale
      - series: 'rolloutwatch_finding_first_step{run="r",split="train",check="turn_collapse",severity="warning"}'
        values: _ 7 stale
      - series: 'rolloutwatch_finding_affected{run="r",split="train",check="turn_collapse",severity="warning"}'
        values: _ 40 stale
      - series: 'rolloutwatch_finding_considered{run="r",split="train",check="turn_collapse",severity="warning"}'
        values: _ 256 stale
    alert_rule_test:
      - {alertname: RolloutTurnCollapse, eval_time: 0m, exp_alerts: []}
      - alertname: RolloutTurnCollapse
        eval_time: 1m
        exp_alerts:
          - exp_labels: {run: r, split: train, check: turn_collapse, severity: warning}
            exp_annotations:
              summary: Rollouts take far fewer turns than before
              description: 'Run r, split train: turn_collapse since step 7, in 40 of 256 rollouts.'
              page_url: http://127.0.0.1:9847/#run=r&split=train
              runbook_url: http://127.0.0.1:9847/runbook#rolloutturncollapse
      - {alertname: RolloutTurnCollapse, eval_time: 2m, exp_alerts: []}

  - name: degeneration alerts for as long as its finding is exported
    interval: 1m
    input_series:
      - series: 'rolloutwatch_finding{run="r",split="train",check="degeneration",severity="warning"}'
        values: _ 1 stale
      - series: 'rolloutwatch_finding_first_step{run="r",split="train",check="degeneration",severity="warning"}'
        values: _ 7 stale
      - series: 'rolloutwatch_finding_affected{run="r",split="train",check="degeneration",severity="warning"}'
        values: _ 40 stale
      - series: 'rolloutwatch_finding_considered{run="r",split="train",check="degeneration",severity="warning"}'
        values: _ 256 stale
    alert_rule_test:
      - {alertname: RolloutDegeneration, eval_time: 0m, exp_alerts: []}
      - alertname: RolloutDegeneration
        eval_time: 1m
        exp_alerts:
          - exp_labels: {run: r, split: train, check: degeneration, severity: warning}
            exp_annotations:
              summary: Responses have changed sharply in length, or repeat themselves
              description: 'Run r, split train: degeneration since step 7, in 40 of 256 rollouts.'
              page_url: http://127.0.0.1:9847/#run=r&split=train
              runbook_url: http://127.0.0.1:9847/runbook#rolloutdegeneration
      - {alertname: RolloutDegeneration, eval_time: 2m, exp_alerts: []}

  - name: tool_errors alerts for as long as its finding is exported
    interval: 1m
    input_series:
      - series: 'rolloutwatch_finding{run="r",split="train",check="tool_errors",severity="warning"}'
        values: _ 1 stale
      - series: 'rolloutwatch_finding_first_step{run="r",split="train",check="tool_errors",severity="warning"}'
        values: _ 7 stale
      - series: 'rolloutwatch_finding_affected{run="r",split="train",check="tool_errors",severity="warning"}'
        values: _ 40 stale
      - series: 'rolloutwatch_finding_considered{run="r",split="train",check="tool_errors",severity="warning"}'
        values: _ 256 stale
    alert_rule_test:
      - {alertname: RolloutToolErrors, eval_time: 0m, exp_alerts: []}
      - alertname: RolloutToolErrors
        eval_time: 1m
        exp_alerts:
          - exp_labels: {run: r, split: train, check: tool_errors, severity: warning}
            exp_annotations:
              summary: Tool calls are failing
              description: 'Run r, split train: tool_errors since step 7, in 40 of 256 tool calls.'
              page_url: http://127.0.0.1:9847/#run=r&split=train
              runbook_url: http://127.0.0.1:9847/runbook#rollouttoolerrors
      - {alertname: RolloutToolErrors, eval_time: 2m, exp_alerts: []}

  - name: suspect_success alerts for as long as its finding is exported
    interval: 1m
    input_series:
      - series: 'rolloutwatch_finding{run="r",split="train",check="suspect_success",severity="warning"}'
        values: _ 1 stale
      - series: 'rolloutwatch_finding_first_step{run="r",split="train",check="suspect_success",severity="warning"}'
        values: _ 7 stale
      - series: 'rolloutwatch_finding_affected{run="r",split="train",check="suspect_success",severity="warning"}'
        values: _ 40 stale
      - series: 'rolloutwatch_finding_considered{run="r",split="train",check="suspect_success",severity="warning"}'
        values: _ 256 stale
    alert_rule_test:
      - {alertname: RolloutSuspectSuccess, eval_time: 0m, exp_alerts: []}
      - alertname: RolloutSuspectSuccess
        eval_time: 1m
        exp_alerts:
          - exp_labels: {run: r, split: train, check: suspect_success, severity: warning}
            exp_annotations:
              summary: Failed or empty rollouts get the top reward
              description: 'Run r, split train: suspect_success since step 7, in 40 of 256 rollouts.'
              page_url: http://127.0.0.1:9847/#run=r&split=train
              runbook_url: http://127.0.0.1:9847/runbook#rolloutsuspectsuccess
      - {alertname: RolloutSuspectSuccess, eval_time: 2m, exp_alerts: []}

  - name: extras_missing alerts for as long as its finding is exported
    interval: 1m
    input_series:
      - series: 'rolloutwatch_finding{run="r",split="train",check="extras_missing",severity="warning"}'
        values: _ 1 stale
      - series: 'rolloutwatch_finding_first_step{run="r",split="train",check="extras_missing",severity="warning"}'
        values: _ 7 stale
      - series: 'rolloutwatch_finding_affected{run="r",split="train",check="extras_missing",severity="warning"}'
        values: _ 40 stale
      - series: 'rolloutwatch_finding_considered{run="r",split="train",check="extras_missing",severity="warning"}'
        values: _ 256 stale
    alert_rule_test:
      - {alertname: RolloutExtrasMissing, eval_time: 0m, exp_alerts: []}
      - alertname: RolloutExtrasMissing
        eval_time: 1m
        exp_alerts:
          - exp_labels: {run: r, split: train, check: extras_missing, severity: warning}
            exp_annotations:
              summary: An extra is no longer reported
              description: 'Run r, split train: extras_missing since step 7, in 40 of 256 rollouts.'
              page_url: http://127.0.0.1:9847/#run=r&split=train
              runbook_url: http://127.0.0.1:9847/runbook#rolloutextrasmissing
      - {alertname: RolloutExtrasMissing, eval_time: 2m, exp_alerts: []}

  - name: staleness alerts for as long as its finding is exported
    interval: 1m
    input_series:
      - series: 'rolloutwatch_finding{run="r",split="train",check="staleness",severity="warning"}'
        values: _ 1 stale
      - series: 'rolloutwatch_finding_first_step{run="r",split="train",check="staleness",severity="warning"}'
        values: _ 7 stale
      - series: 'rolloutwatch_finding_affected{run="r",split="train",check="staleness",severity="warning"}'
        values: _ 40 stale
      - series: 'rolloutwatch_finding_considered{run="r",split="train",check="staleness",severity="warning"}'
        values: _ 256 stale
    alert_rule_test:
      - {alertname: RolloutStaleness, eval_time: 0m, exp_alerts: []}
      - alertname: RolloutStaleness
        eval_time: 1m
        exp_alerts:
          - exp_labels: {run: r, split: train, check: staleness, severity: warning}
            exp_annotations:
              summary: Rollouts come from too old a policy
              description: 'Run r, split train: staleness since step 7, in 40 of 256 rollouts.'
              page_url: http://127.0.0.1:9847/#run=r&split=train
              runbook_url: http://127.0.0.1:9847/runbook#rolloutstaleness
      - {alertname: RolloutStaleness, eval_time: 2m, exp_alerts: []}

  - name: discarded alerts for as long as its finding is exported
    interval: 1m
    input_series:
      - series: 'rolloutwatch_finding{run="r",split="train",check="discarded",severity="warning"}'
        values: _ 1 stale
      - series: 'rolloutwatch_finding_first_step{run="r",split="train",check="discarded",severity="warning"}'
        values: _ 7 stale
      - series: 'rolloutwatch_finding_affected{run="r",split="train",check="discarded",severity="warning"}'
        values: _ 40 stale
      - series: 'rolloutwatch_finding_considered{run="r",split="train",check="discarded",severity="warning"}'
        values: _ 256 stale
    alert_rule_test:
      - {alertname: RolloutDiscarded, eval_time: 0m, exp_alerts: []}
      - alertname: RolloutDiscarded
        eval_time: 1m
        exp_alerts:
          - exp_labels: {run: r, split: train, check: discarded, severity: warning}
            exp_annotations:
              summary: Rollouts are dropped before training
              description: 'Run r, split train: discarded since step 7, in 40 of 256 rollouts.'
              page_url: http://127.0.0.1:9847/#run=r&split=train
              runbook_url: http://127.0.0.1:9847/runbook#rolloutdiscarded
      - {alertname: RolloutDiscarded, eval_time: 2m, exp_alerts: []}

  - name: stalled alerts for as long as its finding is exported
    interval: 1m
    input_series:
      - series: 'rolloutwatch_finding{run="r",check="stalled",severity="warning"}'
        values: _ 1 stale
      - series: 'rolloutwatch_finding_first_step{run="r",check="stalled",severity="warning"}'
        values: _ 7 stale
      - series: 'rolloutwatch_finding_affected{run="r",check="stalled",severity="warning"}'
        values: _ 0 stale
      - series: 'rolloutwatch_finding_considered{run="r",check="stalled",severity="warning"}'
        values: _ 0 stale
    alert_rule_test:
      - {alertname: RolloutStalled, eval_time: 0m, exp_alerts: []}
      - alertname: RolloutStalled
        eval_time: 1m
        exp_alerts:
          - exp_labels: {run: r, check: stalled, severity: warning}
            exp_annotations:
              summary: Samples have stopped arriving
              description: 'Run r: stalled since step 7.'
              page_url: http://127.0.0.1:9847/#run=r
              runbook_url: http://127.0.0.1:9847/runbook#rolloutstalled
      - {alertname: RolloutStalled, eval_time: 2m, exp_alerts: []}

  - name: hung_rollouts alerts for as long as its finding is exported
    interval: 1m
    input_series:
      - series: 'rolloutwatch_finding{run="r",split="train",check="hung_rollouts",severity="warning"}'
        values: _ 1 stale
      - series: 'rolloutwatch_finding_first_step{run="r",split="train",check="hung_rollouts",severity="warning"}'
        values: _ 7 stale
      - series: 'rolloutwatch_finding_affected{run="r",split="train",check="hung_rollouts",severity="warning"}'
        values: _ 40 stale
      - series: 'rolloutwatch_finding_considered{run="r",split="train",check="hung_rollouts",severity="warning"}'
        values: _ 256 stale
    alert_rule_test:
      - {alertname: RolloutHung, eval_time: 0m, exp_alerts: []}
      - alertname: RolloutHung
        eval_time: 1m
        exp_alerts:
          - exp_labels: {run: r, split: train, check: hung_rollouts, severity: warning}
            exp_annotations:
              summary: Started rollouts do not finish
              description: 'Run r, split train: hung_rollouts since step 7, in 40 of 256 rollouts.'
              page_url: http://127.0.0.1:9847/#run=r&split=train
              runbook_url: http://127.0.0.1:9847/runbook#rollouthung
      - {alertname: RolloutHung, eval_time: 2m, exp_alerts: []}

  - name: two replicas raise one alert, and its numbers are not doubled
    interval: 1m
    input_series:
      - series: 'rolloutwatch_finding{instance="a",run="r",check="reward_missing",severity="critical"}'
        values: 1x1
      - series: 'rolloutwatch_finding_first_step{instance="a",run="r",check="reward_missing",severity="critical"}'
        values: 1200000x1
      - series: 'rolloutwatch_finding_affected{instance="a",run="r",check="reward_missing",severity="critical"}'
        values: 2000000x1
      - series: 'rolloutwatch_finding_considered{instance="a",run="r",check="reward_missing",severity="critical"}'
        values: 3000000x1
      - series: 'rolloutwatch_finding{instance="b",run="r",check="reward_missing",severity="critical"}'
        values: 1x1
      - series: 'rolloutwatch_finding_first_step{instance="b",run="r",check="reward_missing",severity="critical"}'
        values: 1200000x1
      - series: 'rolloutwatch_finding_affected{instance="b",run="r",check="reward_missing",severity="critical"}'
        values: 2000000x1
      - series: 'rolloutwatch_finding_considered{instance="b",run="r",check="reward_missing",severity="critical"}'
        values: 3000000x1
    alert_rule_test:
      - alertname: RolloutRewardMissing
        eval_time: 0m
        exp_alerts:
          - exp_labels: {run: r, check: reward_missing, severity: critical}
            exp_annotations:
              summary: Rewards are missing
              description: 'Run r: reward_missing since step 1200000, in 2000000 of 3000000 rollouts.'
              page_url: http://127.0.0.1:9847/#run=r
              runbook_url: http://127.0.0.1:9847/runbook#rolloutrewardmissing

  - name: a warning that becomes critical is replaced, even while one replica is behind
    interval: 1m
    input_series:
      - series: 'rolloutwatch_finding{instance="a",run="r",check="reward_missing",severity="warning"}'
        values: 1 stale
      - series: 'rolloutwatch_finding{instance="a",run="r",check="reward_missing",severity="critical"}'
        values: _ 1 1
      - series: 'rolloutwatch_finding{instance="b",run="r",check="reward_missing",severity="warning"}'
        values: 1 1 stale
      - series: 'rolloutwatch_finding{instance="b",run="r",check="reward_missing",severity="critical"}'
        values: _ _ 1
    alert_rule_test:
      - alertname: RolloutRewardMissing
        eval_time: 0m
        exp_alerts:
          - exp_labels: {run: r, check: reward_missing, severity: warning}
            exp_annotations:
              summary: Rewards are missing
              description: 'Run r: reward_missing.'
              page_url: http://127.0.0.1:9847/#run=r
              runbook_url: http://127.0.0.1:9847/runbook#rolloutrewardmissing
      - alertname: RolloutRewardMissing
        eval_time: 1m
        exp_alerts:
          - exp_labels: {run: r, check: reward_missing, severity: critical}
            exp_annotations:
              summary: Rewards are missing
              description: 'Run r: reward_missing.'
              page_url: http://127.0.0.1:9847/#run=r
              runbook_url: http://127.0.0.1:9847/runbook#rolloutrewardmissing
      - alertname: RolloutRewardMissing
        eval_time: 2m
        exp_alerts:
          - exp_labels: {run: r, check: reward_missing, severity: critical}
            exp_annotations:
              summary: Rewards are missing
              description: 'Run r: reward_missing.'
              page_url: http://127.0.0.1:9847/#run=r
              runbook_url: http://127.0.0.1:9847/runbook#rolloutrewardmissing

  - name: names with quotes, markup and templates stay text
    interval: 1m
    input_series:
      - series: 'rolloutwatch_finding{run="a \"b\" <i>&\\d+ {{ .X }}",split="v/1",source="c#d",check="reward_missing",severity="critical"}'
        values: 1x1
      - series: 'rolloutwatch_finding_first_step{run="a \"b\" <i>&\\d+ {{ .X }}",split="v/1",source="c#d",check="reward_missing",severity="critical"}'
        values: 0x1
    alert_rule_test:
      - alertname: RolloutRewardMissing
        eval_time: 0m
        exp_alerts:
          - exp_labels: {run: 'a "b" <i>&\d+ {{ .X }}', split: v/1, source: 'c#d', check: reward_missing, severity: critical}
            exp_annotations:
              summary: Rewards are missing
              description: 'Run a "b" <i>&\d+ {{ .X }}, split v/1, source c#d: reward_missing since step 0.'
              page_url: http://127.0.0.1:9847/#run=a%20%22b%22%20%3Ci%3E%26%5Cd%2B%20%7B%7B%20.X%20%7D%7D&split=v%2F1&source=c%23d
              runbook_url: http://127.0.0.1:9847/runbook#rolloutrewardmissing

  - name: an alert is held while the only exporter restarts, and ends once it is back without the finding
    interval: 1m
    input_series:
      - series: 'rolloutwatch_finding{instance="a",run="r",check="reward_missing",severity="critical"}'
        values: 1 stale
      - series: 'rolloutwatch_ready{instance="a"}'
        values: 1 stale
      - series: 'rolloutwatch_feed_up{instance="a"}'
        values: 1 stale
      - series: 'rolloutwatch_ready{instance="b"}'
        values: _x3 0 0 1
      - series: 'rolloutwatch_feed_up{instance="b"}'
        values: _x3 1 1 1
    alert_rule_test:
      - alertname: RolloutRewardMissing
        eval_time: 0m
        exp_alerts:
          - exp_labels: {run: r, check: reward_missing, severity: critical}
            exp_annotations:
              summary: Rewards are missing
              description: 'Run r: reward_missing.'
              page_url: http://127.0.0.1:9847/#run=r
              runbook_url: http://127.0.0.1:9847/runbook#rolloutrewardmissing
      - alertname: RolloutRewardMissing
        eval_time: 2m
        exp_alerts:
          - exp_labels: {run: r, check: reward_missing, severity: critical}
            exp_annotations:
              summary: Rewards are missing
              description: 'Run r: reward_missing.'
              page_url: http://127.0.0.1:9847/#run=r
              runbook_url: http://127.0.0.1:9847/runbook#rolloutrewardmissing
      - alertname: RolloutRewardMissing
        eval_time: 4m
        exp_alerts:
          - exp_labels: {run: r, check: reward_missing, severity: critical}
            exp_annotations:
              summary: Rewards are missing
              description: 'Run r: reward_missing.'
              page_url: http://127.0.0.1:9847/#run=r
              runbook_url: http://127.0.0.1:9847/runbook#rolloutrewardmissing
      - {alertname: RolloutRewardMissing, eval_time: 5m, exp_alerts: []}

  - name: an alert is not held for ever once every exporter is gone
    interval: 1m
    input_series:
      - series: 'rolloutwatch_finding{instance="a",run="r",check="reward_missing",severity="critical"}'
        values: 1 stale
      - series: 'rolloutwatch_ready{instance="a"}'
        values: 1 stale
      - series: 'rolloutwatch_feed_up{instance="a"}'
        values: 1 stale
    alert_rule_test:
      - alertname: RolloutRewardMissing
        eval_time: 14m
        exp_alerts:
          - exp_labels: {run: r, check: reward_missing, severity: critical}
            exp_annotations:
              summary: Rewards are missing
              description: 'Run r: reward_missing.'
              page_url: http://127.0.0.1:9847/#run=r
              runbook_url: http://127.0.0.1:9847/runbook#rolloutrewardmissing
      - {alertname: RolloutRewardMissing, eval_time: 16m, exp_alerts: []}

  - name: a replica that is cut off does not keep an ended finding alive
    interval: 1m
    input_series:
      - series: 'rolloutwatch_finding{instance="a",run="r",check="reward_missing",severity="critical"}'
        values: 1x3
      - series: 'rolloutwatch_ready{instance="a"}'
        values: 1x3
      - series: 'rolloutwatch_feed_up{instance="a"}'
        values: 1 0 0 0
      - series: 'rolloutwatch_finding{instance="b",run="r",check="reward_missing",severity="critical"}'
        values: 1 1 stale
      - series: 'rolloutwatch_ready{instance="b"}'
        values: 1x3
      - series: 'rolloutwatch_feed_up{instance="b"}'
        values: 1x3
    alert_rule_test:
      - alertname: RolloutRewardMissing
        eval_time: 1m
        exp_alerts:
          - exp_labels: {run: r, check: reward_missing, severity: critical}
            exp_annotations:
              summary: Rewards are missing
              description: 'Run r: reward_missing.'
              page_url: http://127.0.0.1:9847/#run=r
              runbook_url: http://127.0.0.1:9847/runbook#rolloutrewardmissing
      - {alertname: RolloutRewardMissing, eval_time: 2m, exp_alerts: []}

  - name: runs are not called stalled or hung while the stream app is down
    interval: 1m
    input_series:
      - series: 'rolloutwatch_ready{instance="a"}'
        values: 1x30
      - series: 'rolloutwatch_feed_up{instance="a"}'
        values: 1x30
      - series: 'rolloutwatch_last_commit_timestamp_seconds{instance="a",partition="0"}'
        values: 0x14 900+60x10
      - series: 'rolloutwatch_finding{instance="a",run="r",check="stalled",severity="warning"}'
        values: _x10 1x15
      - series: 'rolloutwatch_finding{instance="a",run="r",check="hung_rollouts",severity="warning"}'
        values: _x10 1x15
    alert_rule_test:
      - {alertname: RolloutStalled, eval_time: 12m, exp_alerts: []}
      - {alertname: RolloutHung, eval_time: 12m, exp_alerts: []}
      - {alertname: RolloutStalled, eval_time: 15m, exp_alerts: []}
      - alertname: RolloutStalled
        eval_time: 18m
        exp_alerts:
          - exp_labels: {run: r, check: stalled, severity: warning}
            exp_annotations:
              summary: Samples have stopped arriving
              description: 'Run r: stalled.'
              page_url: http://127.0.0.1:9847/#run=r
              runbook_url: http://127.0.0.1:9847/runbook#rolloutstalled

  - name: nor while it works through a backlog
    interval: 1m
    input_series:
      - series: 'rolloutwatch_committed_offset{instance="a",partition="0"}'
        values: 0+10x9
      - series: 'rolloutwatch_lag_records{instance="a",partition="0"}'
        values: 500x4 0x4
      - series: 'rolloutwatch_finding{instance="a",run="r",check="stalled",severity="warning"}'
        values: 1x9
    alert_rule_test:
      - {alertname: RolloutStalled, eval_time: 3m, exp_alerts: []}
      - alertname: RolloutStalled
        eval_time: 7m
        exp_alerts:
          - exp_labels: {run: r, check: stalled, severity: warning}
            exp_annotations:
              summary: Samples have stopped arriving
              description: 'Run r: stalled.'
              page_url: http://127.0.0.1:9847/#run=r
              runbook_url: http://127.0.0.1:9847/runbook#rolloutstalled

  - name: an exporter that reads files, with no partitions, raises nothing
    interval: 1m
    input_series:
      - series: 'rolloutwatch_ready{instance="a"}'
        values: 1x30
      - series: 'rolloutwatch_feed_up{instance="a"}'
        values: 1x30
      - series: 'rolloutwatch_records_rejected_total{instance="a",reason="bad_line"}'
        values: 0x30
      - series: 'rolloutwatch_samples_lost_total{instance="a",run="r",reason="queue_full"}'
        values: 0x30
      - series: 'rolloutwatch_samples_rejected_total{instance="a",run="r"}'
        values: 0x30
    promql_expr_test:
      - {expr: ALERTS, eval_time: 0m, exp_samples: []}
      - {expr: ALERTS, eval_time: 6m, exp_samples: []}
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}

  - name: a busy, healthy pipeline raises nothing, though its lag is never 0
    interval: 1m
    input_series:
      - series: 'rolloutwatch_ready{instance="a"}'
        values: 1x30
      - series: 'rolloutwatch_feed_up{instance="a"}'
        values: 1x30
      - series: 'rolloutwatch_last_commit_timestamp_seconds{instance="a",partition="0"}'
        values: 0+60x30
      - series: 'rolloutwatch_committed_offset{instance="a",partition="0"}'
        values: 0+600000x30
      - series: 'rolloutwatch_lag_records{instance="a",partition="0"}'
        values: 20000x30
      - series: 'rolloutwatch_records_expired_total{instance="a"}'
        values: 0x30
      - series: 'rolloutwatch_topic_recreations_total{instance="a"}'
        values: 0x30
      - series: 'rolloutwatch_ready{instance="b"}'
        values: 1x30
      - series: 'rolloutwatch_feed_up{instance="b"}'
        values: 1x30
      - series: 'rolloutwatch_last_commit_timestamp_seconds{instance="b",partition="0"}'
        values: 0+60x30
      - series: 'rolloutwatch_committed_offset{instance="b",partition="0"}'
        values: 0+600000x30
      - series: 'rolloutwatch_lag_records{instance="b",partition="0"}'
        values: 20000x30
      - series: 'rolloutwatch_records_expired_total{instance="b"}'
        values: 0x30
      - series: 'rolloutwatch_topic_recreations_total{instance="b"}'
        values: 0x30
    promql_expr_test:
      - {expr: ALERTS, eval_time: 0m, exp_samples: []}
      - {expr: ALERTS, eval_time: 6m, exp_samples: []}
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}

  - name: no exporter is scraped, whatever its job was called
    interval: 1m
    input_series:
      - series: 'rolloutwatch_ready{job="any"}'
        values: 1 1 stale _x7 1
    alert_rule_test:
      - {alertname: RolloutwatchExporterAbsent, eval_time: 6m, exp_alerts: []}
      - alertname: RolloutwatchExporterAbsent
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No exporter is being scraped
              description: 'Prometheus has scraped no rolloutwatch exporter for 5 minutes, so no run is watched.'
              runbook_url: http://127.0.0.1:9847/runbook#rolloutwatchexporterabsent
      - {alertname: RolloutwatchExporterAbsent, eval_time: 10m, exp_alerts: []}

  - name: every replica is cut off from Kafka, which is the only page
    interval: 1m
    input_series:
      - series: 'rolloutwatch_ready{instance="a"}'
        values: 1x20
      - series: 'rolloutwatch_feed_up{instance="a"}'
        values: 1 0x14 1x4
      - series: 'rolloutwatch_last_commit_timestamp_seconds{instance="a",partition="0"}'
        values: 0x15 960+60x4
      - series: 'rolloutwatch_committed_offset{instance="a",partition="0"}'
        values: 0x20
      - series: 'rolloutwatch_lag_records{instance="a",partition="0"}'
        values: 5x15 0x4
      - series: 'rolloutwatch_ready{instance="b"}'
        values: 1x20
      - series: 'rolloutwatch_feed_up{instance="b"}'
        values: 1 0x14 1x4
      - series: 'rolloutwatch_last_commit_timestamp_seconds{instance="b",partition="0"}'
        values: 0x15 960+60x4
      - series: 'rolloutwatch_committed_offset{instance="b",partition="0"}'
        values: 0x20
      - series: 'rolloutwatch_lag_records{instance="b",partition="0"}'
        values: 5x15 0x4
      - series: 'rolloutwatch_finding{instance="a",run="r",check="stalled",severity="warning"}'
        values: _x10 1x5 stale
    alert_rule_test:
      - {alertname: RolloutwatchKafkaUnreachable, eval_time: 2m, exp_alerts: []}
      - alertname: RolloutwatchKafkaUnreachable
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No exporter can read Kafka
              description: 'No exporter (of 2) has been able to read Kafka for 2 minutes, so no run is watched.'
              runbook_url: http://127.0.0.1:9847/runbook#rolloutwatchkafkaunreachable
      - {alertname: RolloutwatchKafkaUnreachable, eval_time: 16m, exp_alerts: []}
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="RolloutwatchKafkaUnreachable",severity="critical"}', value: 1}]

  - name: the only exporter does not catch up
    interval: 1m
    input_series:
      - series: 'rolloutwatch_ready{instance="a"}'
        values: 0x11 1
      - series: 'rolloutwatch_feed_up{instance="a"}'
        values: 1x12
    alert_rule_test:
      - {alertname: RolloutwatchExporterUnready, eval_time: 9m, exp_alerts: []}
      - alertname: RolloutwatchExporterUnready
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No exporter has caught up
              description: 'No exporter (of 1 reading) has caught up in 10 minutes, so no run is watched.'
              runbook_url: http://127.0.0.1:9847/runbook#rolloutwatchexporterunready
      - {alertname: RolloutwatchExporterUnready, eval_time: 12m, exp_alerts: []}
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples: [{labels: '{alertname="RolloutwatchExporterUnready",severity="critical"}', value: 1}]

  - name: one replica of two is cut off, which only warns
    interval: 1m
    input_series:
      - series: 'rolloutwatch_ready{instance="a"}'
        values: 1x12
      - series: 'rolloutwatch_feed_up{instance="a"}'
        values: 0x11 1
      - series: 'rolloutwatch_ready{instance="b"}'
        values: 1x12
      - series: 'rolloutwatch_feed_up{instance="b"}'
        values: 1x12
    alert_rule_test:
      - {alertname: RolloutwatchReplicaDegraded, eval_time: 9m, exp_alerts: []}
      - alertname: RolloutwatchReplicaDegraded
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: One exporter is unready or cut off from Kafka
              description: 'Exporter a has been unready or cut off from Kafka for 10 minutes. Another is watching the runs.'
              runbook_url: http://127.0.0.1:9847/runbook#rolloutwatchreplicadegraded
      - {alertname: RolloutwatchReplicaDegraded, eval_time: 12m, exp_alerts: []}
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples: [{labels: '{alertname="RolloutwatchReplicaDegraded",severity="warning"}', value: 1}]

  - name: one replica of two does not catch up, which only warns
    interval: 1m
    input_series:
      - series: 'rolloutwatch_ready{instance="a"}'
        values: 0x11 1
      - series: 'rolloutwatch_feed_up{instance="a"}'
        values: 1x12
      - series: 'rolloutwatch_ready{instance="b"}'
        values: 1x12
      - series: 'rolloutwatch_feed_up{instance="b"}'
        values: 1x12
    alert_rule_test:
      - {alertname: RolloutwatchReplicaDegraded, eval_time: 9m, exp_alerts: []}
      - alertname: RolloutwatchReplicaDegraded
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: One exporter is unready or cut off from Kafka
              description: 'Exporter a has been unready or cut off from Kafka for 10 minutes. Another is watching the runs.'
              runbook_url: http://127.0.0.1:9847/runbook#rolloutwatchreplicadegraded
      - {alertname: RolloutwatchReplicaDegraded, eval_time: 12m, exp_alerts: []}
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 11m
        exp_samples: [{labels: '{alertname="RolloutwatchReplicaDegraded",severity="warning"}', value: 1}]

  - name: one partition stops committing, and its lag is not a second page
    interval: 1m
    input_series:
      - series: 'rolloutwatch_ready{instance="a"}'
        values: 1x30
      - series: 'rolloutwatch_feed_up{instance="a"}'
        values: 1x30
      - series: 'rolloutwatch_ready{instance="b"}'
        values: 1x30
      - series: 'rolloutwatch_feed_up{instance="b"}'
        values: 1x30
      - series: 'rolloutwatch_last_commit_timestamp_seconds{instance="a",partition="0"}'
        values: 0x12 780
      - series: 'rolloutwatch_last_commit_timestamp_seconds{instance="b",partition="0"}'
        values: 0x12 780
      - series: 'rolloutwatch_last_commit_timestamp_seconds{instance="a",partition="1"}'
        values: 0+60x13
      - series: 'rolloutwatch_committed_offset{instance="a",partition="0"}'
        values: 0x13
      - series: 'rolloutwatch_lag_records{instance="a",partition="0"}'
        values: 0+100x13
    alert_rule_test:
      - {alertname: RolloutwatchCommitsStale, eval_time: 3m, exp_alerts: []}
      - alertname: RolloutwatchCommitsStale
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The stream app has stopped counting
              description: '1 partition(s) have had no commit for over 2 minutes, so their runs are not watched.'
              runbook_url: http://127.0.0.1:9847/runbook#rolloutwatchcommitsstale
      - {alertname: RolloutwatchCommitsStale, eval_time: 13m, exp_alerts: []}
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: [{labels: '{alertname="RolloutwatchCommitsStale",severity="critical"}', value: 1}]

  - name: the stream app commits, and stays behind
    interval: 1m
    input_series:
      - series: 'rolloutwatch_last_commit_timestamp_seconds{instance="a",partition="0"}'
        values: 0+60x10
      - series: 'rolloutwatch_committed_offset{instance="a",partition="0"}'
        values: 0+10x7 200x2
      - series: 'rolloutwatch_lag_records{instance="a",partition="0"}'
        values: 50x7 0x2
      - series: 'rolloutwatch_last_commit_timestamp_seconds{instance="b",partition="0"}'
        values: 0+60x10
      - series: 'rolloutwatch_committed_offset{instance="b",partition="0"}'
        values: 0+10x7 200x2
      - series: 'rolloutwatch_lag_records{instance="b",partition="0"}'
        values: 50x7 0x2
    alert_rule_test:
      - {alertname: RolloutwatchLagging, eval_time: 5m, exp_alerts: []}
      - alertname: RolloutwatchLagging
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The stream app is behind
              description: '40 record(s) have waited over a minute to be counted, so findings come late.'
              runbook_url: http://127.0.0.1:9847/runbook#rolloutwatchlagging
      - {alertname: RolloutwatchLagging, eval_time: 8m, exp_alerts: []}

  - name: samples_lost_total alerts when first scraped at 50 and when it grows, not when it steps back or a replica is replaced
    interval: 1m
    input_series:
      - series: 'rolloutwatch_samples_lost_total{instance="a",run="r",reason="queue_full"}'
        values: 50x19 49 50x19 53x20
      - series: 'rolloutwatch_samples_lost_total{instance="b",run="r",reason="queue_full"}'
        values: 50x5 stale
      - series: 'rolloutwatch_samples_lost_total{instance="c",run="r",reason="queue_full"}'
        values: _x25 50x15 53x20
    alert_rule_test:
      - alertname: RolloutwatchSamplesLost
        eval_time: 0m
        exp_alerts:
          - exp_labels: {run: r, reason: queue_full, severity: warning}
            exp_annotations:
              summary: Workers are losing samples
              description: 'Run r lost 50 sample(s) in 15 minutes: queue_full.'
              page_url: http://127.0.0.1:9847/#run=r
              runbook_url: http://127.0.0.1:9847/runbook#rolloutwatchsampleslost
      - {alertname: RolloutwatchSamplesLost, eval_time: 15m, exp_alerts: []}
      - {alertname: RolloutwatchSamplesLost, eval_time: 21m, exp_alerts: []}
      - {alertname: RolloutwatchSamplesLost, eval_time: 25m, exp_alerts: []}
      - {alertname: RolloutwatchSamplesLost, eval_time: 35m, exp_alerts: []}
      - alertname: RolloutwatchSamplesLost
        eval_time: 41m
        exp_alerts:
          - exp_labels: {run: r, reason: queue_full, severity: warning}
            exp_annotations:
              summary: Workers are losing samples
              description: 'Run r lost 3 sample(s) in 15 minutes: queue_full.'
              page_url: http://127.0.0.1:9847/#run=r
              runbook_url: http://127.0.0.1:9847/runbook#rolloutwatchsampleslost
      - {alertname: RolloutwatchSamplesLost, eval_time: 56m, exp_alerts: []}

  - name: samples_rejected_total alerts when first scraped at 50 and when it grows, not when it steps back or a replica is replaced
    interval: 1m
    input_series:
      - series: 'rolloutwatch_samples_rejected_total{instance="a",run="r"}'
        values: 50x19 49 50x19 53x20
      - series: 'rolloutwatch_samples_rejected_total{instance="b",run="r"}'
        values: 50x5 stale
      - series: 'rolloutwatch_samples_rejected_total{instance="c",run="r"}'
        values: _x25 50x15 53x20
    alert_rule_test:
      - alertname: RolloutwatchSamplesRejected
        eval_time: 0m
        exp_alerts:
          - exp_labels: {run: r, severity: warning}
            exp_annotations:
              summary: Samples have an invalid step
              description: 'Run r sent 50 sample(s) with an invalid step in 15 minutes.'
              page_url: http://127.0.0.1:9847/#run=r
              runbook_url: http://127.0.0.1:9847/runbook#rolloutwatchsamplesrejected
      - {alertname: RolloutwatchSamplesRejected, eval_time: 15m, exp_alerts: []}
      - {alertname: RolloutwatchSamplesRejected, eval_time: 21m, exp_alerts: []}
      - {alertname: RolloutwatchSamplesRejected, eval_time: 25m, exp_alerts: []}
      - {alertname: RolloutwatchSamplesRejected, eval_time: 35m, exp_alerts: []}
      - alertname: RolloutwatchSamplesRejected
        eval_time: 41m
        exp_alerts:
          - exp_labels: {run: r, severity: warning}
            exp_annotations:
              summary: Samples have an invalid step
              description: 'Run r sent 3 sample(s) with an invalid step in 15 minutes.'
              page_url: http://127.0.0.1:9847/#run=r
              runbook_url: http://127.0.0.1:9847/runbook#rolloutwatchsamplesrejected
      - {alertname: RolloutwatchSamplesRejected, eval_time: 56m, exp_alerts: []}

  - name: records_rejected_total alerts when first scraped at 50 and when it grows, not when it steps back or a replica is replaced
    interval: 1m
    input_series:
      - series: 'rolloutwatch_records_rejected_total{instance="a",reason="undecodable"}'
        values: 50x19 49 50x19 53x20
      - series: 'rolloutwatch_records_rejected_total{instance="b",reason="undecodable"}'
        values: 50x5 stale
      - series: 'rolloutwatch_records_rejected_total{instance="c",reason="undecodable"}'
        values: _x25 50x15 53x20
    alert_rule_test:
      - alertname: RolloutwatchRecordsRejected
        eval_time: 0m
        exp_alerts:
          - exp_labels: {reason: undecodable, severity: warning}
            exp_annotations:
              summary: Records cannot be read
              description: '50 record(s), line(s) or file(s) were skipped in 15 minutes: undecodable.'
              runbook_url: http://127.0.0.1:9847/runbook#rolloutwatchrecordsrejected
      - {alertname: RolloutwatchRecordsRejected, eval_time: 15m, exp_alerts: []}
      - {alertname: RolloutwatchRecordsRejected, eval_time: 21m, exp_alerts: []}
      - {alertname: RolloutwatchRecordsRejected, eval_time: 25m, exp_alerts: []}
      - {alertname: RolloutwatchRecordsRejected, eval_time: 35m, exp_alerts: []}
      - alertname: RolloutwatchRecordsRejected
        eval_time: 41m
        exp_alerts:
          - exp_labels: {reason: undecodable, severity: warning}
            exp_annotations:
              summary: Records cannot be read
              description: '3 record(s), line(s) or file(s) were skipped in 15 minutes: undecodable.'
              runbook_url: http://127.0.0.1:9847/runbook#rolloutwatchrecordsrejected
      - {alertname: RolloutwatchRecordsRejected, eval_time: 56m, exp_alerts: []}

  - name: records_expired_total alerts when first scraped at 50 and when it grows, not when it steps back or a replica is replaced
    interval: 1m
    input_series:
      - series: 'rolloutwatch_records_expired_total{instance="a"}'
        values: 50x19 49 50x19 53x20
      - series: 'rolloutwatch_records_expired_total{instance="b"}'
        values: 50x5 stale
      - series: 'rolloutwatch_records_expired_total{instance="c"}'
        values: _x25 50x15 53x20
    alert_rule_test:
      - alertname: RolloutwatchRecordsExpired
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Records expired before they were counted
              description: 'Retention removed 50 record(s) that were never counted.'
              runbook_url: http://127.0.0.1:9847/runbook#rolloutwatchrecordsexpired
      - {alertname: RolloutwatchRecordsExpired, eval_time: 15m, exp_alerts: []}
      - {alertname: RolloutwatchRecordsExpired, eval_time: 21m, exp_alerts: []}
      - {alertname: RolloutwatchRecordsExpired, eval_time: 25m, exp_alerts: []}
      - {alertname: RolloutwatchRecordsExpired, eval_time: 35m, exp_alerts: []}
      - alertname: RolloutwatchRecordsExpired
        eval_time: 41m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Records expired before they were counted
              description: 'Retention removed 3 record(s) that were never counted.'
              runbook_url: http://127.0.0.1:9847/runbook#rolloutwatchrecordsexpired
      - {alertname: RolloutwatchRecordsExpired, eval_time: 56m, exp_alerts: []}

  - name: topic_recreations_total alerts when first scraped at 50 and when it grows, not when it steps back or a replica is replaced
    interval: 1m
    input_series:
      - series: 'rolloutwatch_topic_recreations_total{instance="a"}'
        values: 50x19 49 50x19 53x20
      - series: 'rolloutwatch_topic_recreations_total{instance="b"}'
        values: 50x5 stale
      - series: 'rolloutwatch_topic_recreations_total{instance="c"}'
        values: _x25 50x15 53x20
    alert_rule_test:
      - alertname: RolloutwatchTopicRecreated
        eval_time: 0m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The samples topic was recreated or truncated
              description: '50 partition(s) of the samples topic were recreated or truncated. What they held and was not yet counted is lost.'
              runbook_url: http://127.0.0.1:9847/runbook#rolloutwatchtopicrecreated
      - {alertname: RolloutwatchTopicRecreated, eval_time: 15m, exp_alerts: []}
      - {alertname: RolloutwatchTopicRecreated, eval_time: 21m, exp_alerts: []}
      - {alertname: RolloutwatchTopicRecreated, eval_time: 25m, exp_alerts: []}
      - {alertname: RolloutwatchTopicRecreated, eval_time: 35m, exp_alerts: []}
      - alertname: RolloutwatchTopicRecreated
        eval_time: 41m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The samples topic was recreated or truncated
              description: '3 partition(s) of the samples topic were recreated or truncated. What they held and was not yet counted is lost.'
              runbook_url: http://127.0.0.1:9847/runbook#rolloutwatchtopicrecreated
      - {alertname: RolloutwatchTopicRecreated, eval_time: 56m, exp_alerts: []}
