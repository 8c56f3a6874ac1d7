"""Opens the topics that the settings name."""

from pathlib import Path

from groundwatch.errors import SettingsError
from groundwatch_consumers.topics.options import KafkaOptions
from groundwatch_consumers.topics.protocol import Topics


def open_topics(options: KafkaOptions, data_folder: Path) -> Topics:
    if options.hosts:
        from groundwatch_consumers.topics.kafka_topics import KafkaTopics

        return KafkaTopics(options)

    from groundwatch_consumers.topics.embedded import EmbeddedTopics

    return EmbeddedTopics(data_folder, options.retention_hours)


def open_existing_topics(options: KafkaOptions, data_folder: Path) -> Topics:
    """For a command that works beside a server, where an empty new log would hide a wrong --data."""
    if not options.hosts and not data_folder.is_dir():
        raise SettingsError(f"There is no data folder {data_folder}. Give the server's own --data or --kafka.")
    topics = open_topics(options, data_folder)
    try:
        topics.check()
    except BaseException:
        topics.close()
        raise
    return topics
