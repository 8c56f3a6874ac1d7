# Grafana fills in PROMETHEUS_URL and GROUNDWATCH_PUBLIC_URL from its environment.
apiVersion: 1
datasources:
  - name: Prometheus
    uid: groundwatch-prometheus
    type: prometheus
    access: proxy
    url: $PROMETHEUS_URL
    isDefault: true
    jsonData:
      timeInterval: 15s
      exemplarTraceIdDestinations:
        - name: trace_id
          urlDisplayLabel: Open the evaluation
          url: ${GROUNDWATCH_PUBLIC_URL}/evaluations?trace_id=$${__value.raw}
