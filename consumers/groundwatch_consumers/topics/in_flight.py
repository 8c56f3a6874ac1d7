"""Keeps track of what is published and not yet durable, since neither log bounds that by itself."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future

from groundwatch.errors import ServerUnavailable
from groundwatch_consumers.topics.protocol import MAX_SPAN_BYTES_IN_FLIGHT, Message


class InFlight:
    """Only spans are refused. The consumers bound their own output, and must go on when the receiver is swamped."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._span_bytes: dict[Future[None], int] = {}
        self._total = 0

    def admit(self, messages: Sequence[Message], refusal: str | None = None) -> Future[None]:
        """The future for `publish` to return. If it is done already, there is nothing to write."""
        future: Future[None] = Future()
        future.set_running_or_notify_cancel()  # A waiter that gives up cannot cancel a write.
        size = sum(len(message.value) for message in messages if message.topic == "spans")
        with self._lock:
            if size and self._total and self._total + size > MAX_SPAN_BYTES_IN_FLIGHT:
                refusal = refusal or "The spans topic is full: more is arriving than it can write."
            if messages and not refusal:
                self._span_bytes[future] = size
                self._total += size
                return future
        _finish(future, refusal if messages else None)
        return future

    def settle(self, future: Future[None], failure: str | None = None) -> None:
        """Only the first call for a future counts."""
        with self._lock:
            if future not in self._span_bytes:
                return
            self._total -= self._span_bytes.pop(future)
        _finish(future, failure)

    def fail_all(self, failure: str) -> None:
        with self._lock:
            futures = list(self._span_bytes)
        for future in futures:
            self.settle(future, failure)


def _finish(future: Future[None], failure: str | None) -> None:
    if failure:
        future.set_exception(ServerUnavailable(failure))
    else:
        future.set_result(None)
