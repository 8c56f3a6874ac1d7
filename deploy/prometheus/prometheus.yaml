# For one groundwatch and one Alertmanager on this machine. Exemplars need --enable-feature=exemplar-storage.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yaml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  - job_name: groundwatch
    # With access.read_token set, add:  authorization: {credentials_file: /path/to/the/token}
    static_configs:
      - targets: ["127.0.0.1:4318"]  # Every groundwatch process, whatever its roles.
