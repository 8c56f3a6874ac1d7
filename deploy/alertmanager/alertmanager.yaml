route:
  receiver: warnings
  group_by: [alertname, app]
  group_wait: 10s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    - matchers: [severity = critical]
      receiver: on-call

# Put your own receivers here. Every alert has the annotation `summary`; drift also has `description` and `link`.
receivers:
  - name: on-call
    webhook_configs:
      - url: http://127.0.0.1:5001/on-call
  - name: warnings
    webhook_configs:
      - url: http://127.0.0.1:5001/warnings

# One fault, one notification.
inhibit_rules:
  - source_matchers: [alertname = GroundwatchDrift, severity = critical]
    target_matchers: [alertname = GroundwatchDrift, severity = warning]
    equal: [app]
  - source_matchers: ['alertname =~ "GroundwatchMonitorAbsent|GroundwatchStoreUnavailable"']
    target_matchers: ['alertname =~ "Groundwatch(TracesMissing|StageAbsent|StageFailing|Lagging|WebhookStuck)"']
  - source_matchers: ['alertname =~ "Groundwatch(StageAbsent|StageFailing|Lagging)"', 'stage =~ "assembler|monitor"']
    target_matchers: [alertname = GroundwatchTracesMissing]
  - source_matchers: ['alertname =~ "GroundwatchJudgeUnavailable|GroundwatchBudgetSpent"']
    target_matchers: [alertname = GroundwatchLagging, stage = scorer]
