"""Settings of the receiver."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, HttpUrl, PositiveFloat, PositiveInt, SecretStr

from groundwatch.options import Options


def _sendable(value: SecretStr) -> SecretStr:
    text = value.get_secret_value().strip()
    if not (text.isascii() and text.isprintable()):
        raise ValueError("a header's value must be one line of ASCII")
    return SecretStr(text)


class ForwardOptions(Options):
    url: HttpUrl | None = None
    """An OTLP backend that also gets every span and log record, sampled or not. `/v1/traces` is added for HTTP."""
    protocol: Literal["http", "grpc"] = "http"
    """How that backend takes OTLP."""
    headers: dict[
        Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]+$")], Annotated[SecretStr, AfterValidator(_sendable)]
    ] = {}
    """Sent with each export, such as that backend's key."""
    max_queue_bytes: PositiveInt = 16 << 20
    """How much may wait for that backend. Past it, the oldest exports are dropped and counted."""


class ReceiverOptions(Options):
    max_body_bytes: PositiveInt = 32 << 20
    """The largest request, both as sent and decompressed. JSON, which takes more memory to read, may be half this."""
    max_records: PositiveInt = 20_000
    """The most spans or log records in one request."""
    max_in_flight_bytes: PositiveInt = 64 << 20
    """While the requests under way hold more than this, others are told to retry."""
    publish_timeout_seconds: PositiveFloat = 4
    """How long a request waits for the topic before it is told to retry. Exporters give up after 10 seconds."""
    forward: ForwardOptions = ForwardOptions()
