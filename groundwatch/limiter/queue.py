"""The calls that wait for a permit in one process."""

import asyncio
from bisect import insort
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from groundwatch.limiter.ledger import Amount


@dataclass(eq=False)
class Waiter:
    app: str
    estimate: Amount
    since: float
    admitted: asyncio.Future[None]


class FairQueue:
    """Apps take turns; within an app, the oldest call goes first."""

    def __init__(self) -> None:
        self._lines: dict[str, deque[Waiter]] = {}

    def __bool__(self) -> bool:
        return bool(self._lines)

    def __iter__(self) -> Iterator[Waiter]:
        """In the order in which they would be served."""
        lines = deque(iter(line) for line in self._lines.values())
        while lines:
            line = lines.popleft()
            if waiter := next(line, None):
                yield waiter
                lines.append(line)

    def add(self, waiter: Waiter) -> None:
        insort(self._lines.setdefault(waiter.app, deque()), waiter, key=lambda each: each.since)

    def remove(self, waiter: Waiter) -> None:
        """Ends the app's turn."""
        line = self._lines.get(waiter.app, deque())
        if waiter in line:
            line.remove(waiter)
            del self._lines[waiter.app]
            if line:
                self._lines[waiter.app] = line
