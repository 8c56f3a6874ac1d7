# For deploy/compose.yaml, where DNS lists every replica of a role.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yaml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: groundwatch
    dns_sd_configs:
      - {names: [receiver, assembler, scorer, monitor], type: A, port: 4318}
