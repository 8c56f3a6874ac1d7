"""A partition's own time, so that a backlog or a replay assembles exactly as live traffic did."""

import time
from collections import deque

from groundwatch_consumers.topics.protocol import Entry


class PartitionClock:
    def __init__(self) -> None:
        self.now = 0.0
        self._newest = 0.0
        self._read_at: float | None = None
        self._first_offsets: deque[tuple[int, int]] = deque()

    def read(self, entry: Entry) -> None:
        self._newest = max(self._newest, entry.time)
        self._read_at = time.monotonic()
        self.now = max(self.now, self._newest)
        if not self._first_offsets or int(self.now) > self._first_offsets[-1][0]:
            self._first_offsets.append((int(self.now), entry.offset))

    def idle_until(self, caught_up_at: float) -> None:
        """Add the time that has passed with nothing to read. Only its length counts: this machine's date may be off."""
        if self._read_at is not None:
            self.now = max(self.now, self._newest + caught_up_at - self._read_at)

    def first_offset_since(self, moment: float) -> int | None:
        """None if nothing was read since. Earlier moments are forgotten."""
        while self._first_offsets and self._first_offsets[0][0] < int(moment):
            self._first_offsets.popleft()
        return self._first_offsets[0][1] if self._first_offsets else None
