"""What every Kafka client here shares: its settings, its errors and its records."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kafka.errors import KafkaError

from groundwatch.errors import ServerUnavailable
from groundwatch_consumers.topics.options import KafkaOptions
from groundwatch_consumers.topics.protocol import Entry, Message, Topic

CALL_TIMEOUT_MS = 5000


def client_config(options: KafkaOptions) -> dict[str, Any]:
    config: dict[str, Any] = {
        "bootstrap_servers": options.hosts,
        "client_id": "groundwatch",
        "bootstrap_timeout_ms": CALL_TIMEOUT_MS,
        "reconnect_backoff_max_ms": 1000,
        "security_protocol": options.security_protocol,
    }
    if options.security_protocol.startswith("SASL"):
        config["sasl_mechanism"] = options.sasl_mechanism
        config["sasl_plain_username"] = options.sasl_username
        config["sasl_plain_password"] = options.sasl_password and options.sasl_password.get_secret_value()
    for name in ("ssl_cafile", "ssl_certfile", "ssl_keyfile"):
        if path := getattr(options, name):
            config[name] = str(path)
    return config


def as_entry(topic: Topic, record: Any) -> Entry:
    message = Message(topic, record.key, record.value or b"", {name: value or b"" for name, value in record.headers})
    # A topic that others created may carry its producers' clocks, and one of those may be ahead.
    appended = record.timestamp / 1000 if record.timestamp_type else min(record.timestamp / 1000, time.time())
    return Entry(message, record.partition, record.offset, appended)


def describe_failure(options: KafkaOptions, error: BaseException) -> str:
    return f"Kafka at {','.join(options.hosts)} cannot be used: {str(error) or type(error).__name__}"


@contextmanager
def as_unavailable(options: KafkaOptions) -> Iterator[None]:
    try:
        yield
    except (KafkaError, OSError) as error:
        raise ServerUnavailable(describe_failure(options, error)) from error
