"""Records that could not be used: setting them aside with their cause, and reading them back."""

from collections.abc import Iterator
from typing import NamedTuple, cast, get_args

from groundwatch.errors import InputError
from groundwatch_consumers.tallies import Tallies
from groundwatch_consumers.topics.formats import CAUSE_HEADER, ORIGIN_HEADER, UNKNOWN_APP
from groundwatch_consumers.topics.protocol import MAX_MESSAGE_BYTES, Entry, Message, Topic, Topics

_MAX_LETTER_BYTES = MAX_MESSAGE_BYTES + 40_000
"""With key and headers. Another producer's record may be larger, if it was compressed or its topic allows more."""


class DeadLetter(NamedTuple):
    id: str
    """Where it lay, as topic/partition/offset."""
    time: float
    cause: str
    original: Message


def set_aside(entry: Entry, error: Exception) -> list[Message]:
    """What to publish before the entry may be passed: the entry as it came, with its origin and cause, and a count."""
    message, origin = entry.message, f"{entry.message.topic}/{entry.partition}/{entry.offset}"
    # Any other error's message may quote the record.
    expected = isinstance(error, InputError)
    cause = str(error)[:300] if expected else f"groundwatch failed on this record with {type(error).__name__}."
    size = sum(map(len, (message.key or b"", message.value, *message.headers, *message.headers.values())))
    if size > _MAX_LETTER_BYTES:  # The broker would refuse it, and the partition would wait for ever.
        message = Message(message.topic, None, b"")
        cause += f" Its {size:,} bytes are too many to copy here, so it cannot be replayed."
    headers = {**message.headers, ORIGIN_HEADER: origin.encode(), CAUSE_HEADER: cause.encode(errors="replace")}
    tallies = Tallies(f"dead_letter/{origin}")
    tallies.add(UNKNOWN_APP, entry.time, "dead_lettered")
    return [Message("dead_letters", message.key, message.value, headers), *tallies.changed()]


def read_dead_letters(topics: Topics) -> Iterator[DeadLetter]:
    """Each once, although a restart may have set it aside twice."""
    seen = set()
    for entry in topics.browse("dead_letters"):
        headers = dict(entry.message.headers)
        origin, cause = (headers.pop(name, b"").decode(errors="replace") for name in (ORIGIN_HEADER, CAUSE_HEADER))
        topic = origin.partition("/")[0]
        if topic in get_args(Topic) and origin not in seen:
            seen.add(origin)
            original = Message(cast(Topic, topic), entry.message.key, entry.message.value, headers)
            yield DeadLetter(origin, entry.time, cause, original)
