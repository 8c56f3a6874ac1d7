# An OpenTelemetry Collector that feeds groundwatch. To add groundwatch to a Collector that you already run, copy the
# two exporters and the two pipelines.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:OTLP_HOST:-127.0.0.1}:4317
        max_recv_msg_size_mib: 32
      http:
        endpoint: ${env:OTLP_HOST:-127.0.0.1}:4318

exporters:
  kafka/groundwatch:
    brokers: ["${env:KAFKA_BROKER:-127.0.0.1:9092}"]
    traces:
      topic: ${env:SPANS_TOPIC:-otlp_spans}
      encoding: otlp_proto
    # Without this a trace scatters over partitions, and cannot be judged.
    # Leave record_partitioner alone: its default hash is the one that kafka.spans_partitioner has by default.
    partition_traces_by_id: true
    producer:
      required_acks: -1
      compression: lz4
    retry_on_failure:
      max_elapsed_time: 0 # Outlast any outage of the broker, as far as the queue has room.

  # Some libraries send prompts and answers as log records. The receiver marks them and puts them beside their spans.
  otlp_http/groundwatch:
    endpoint: ${env:GROUNDWATCH_URL}
    headers:
      Authorization: Bearer ${env:GROUNDWATCH_SEND_TOKEN:-none}

service:
  pipelines:
    traces/groundwatch:
      receivers: [otlp]
      exporters: [kafka/groundwatch]
    logs/groundwatch:
      receivers: [otlp]
      exporters: [otlp_http/groundwatch]
