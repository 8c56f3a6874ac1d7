apiVersion: 1
providers:
  - name: groundwatch
    type: file
    folder: groundwatch
    options:
      path: /var/lib/grafana/dashboards/groundwatch  # Mount dashboards/json here.
