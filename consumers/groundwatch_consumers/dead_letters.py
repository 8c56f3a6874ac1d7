"""Reading the dead letters, and sending them back to where they came from."""

from collections.abc import Iterator
from typing import NamedTuple, cast, get_args

from groundwatch_consumers.topics.formats import CAUSE_HEADER, ORIGIN_HEADER
from groundwatch_consumers.topics.protocol import Message, Topic, Topics


class DeadLetter(NamedTuple):
    id: str
    """Where it lay, as topic/partition/offset."""
    time: float
    cause: str
    original: Message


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
