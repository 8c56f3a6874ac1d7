# Apart from rules_test.yaml, since a day and a half at its evaluation interval takes long.
rule_files: [rules.yaml]
evaluation_interval: 5m

tests:
  - name: a night that was as quiet the day before is no alarm
    interval: 5m
    input_series:
      - {series: 'groundwatch_traces_total{app="office",outcome="sampled"}', values: 0+50x95 4800x191 4800+50x95 9600x40}
      - {series: 'groundwatch_traces_total{app="stopped",outcome="sampled"}', values: 0+50x383 19200x40}
    alert_rule_test:
      - alertname: GroundwatchTracesMissing
        eval_time: 33h
        exp_alerts:
          - exp_labels: {app: stopped, severity: warning}
            exp_annotations:
              summary: stopped has sent no traces for 30 minutes, at a time when it usually does.
              runbook: docs/runbook.md#groundwatchtracesmissing
