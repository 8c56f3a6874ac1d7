"""Keeps a worker's checkpoint behind what it has published."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future

from groundwatch_consumers.topics.protocol import Checkpoint, Message, Topics

_MAX_WRITES = 50


class Output:
    def __init__(self, topics: Topics) -> None:
        self._topics = topics
        self._writes: deque[tuple[Future[None], Checkpoint | None]] = deque()

    @property
    def full(self) -> bool:
        return len(self._writes) >= _MAX_WRITES

    @property
    def empty(self) -> bool:
        return not self._writes

    def publish(self, messages: Sequence[Message], then: Checkpoint | None = None) -> None:
        """`then` is reached once these messages, and all before them, are durable."""
        self._writes.append((self._topics.publish(messages), then))

    def reached(self) -> Checkpoint | None:
        """The newest checkpoint reached since the last call. Raises `ServerUnavailable` if a write failed."""
        reached = None
        while self._writes and self._writes[0][0].done():
            write, checkpoint = self._writes.popleft()
            write.result()
            reached = checkpoint or reached
        return reached
