"""Opens the topics that the settings name."""

from pathlib import Path

from groundwatch_consumers.topics.options import KafkaOptions
from groundwatch_consumers.topics.protocol import Topics


def open_topics(options: KafkaOptions, data_folder: Path) -> Topics:
    if options.hosts:
        from groundwatch_consumers.topics.kafka_topics import KafkaTopics

        return KafkaTopics(options)

    from groundwatch_consumers.topics.embedded import EmbeddedTopics

    return EmbeddedTopics(data_folder, options.retention_hours)
