"""The durable logs between the stages: embedded or Kafka."""
