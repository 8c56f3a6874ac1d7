"""A partition's own time, so that a backlog or a replay assembles exactly as live traffic did."""

import math
import time
from collections import deque

from groundwatch_consumers.topics.protocol import Entry

_GAP_SECONDS = 5.0


class PartitionClock:
    """At the head of the log it moves in small steps. A leap there means that the broker, or this process, was away.

    The apps are then still retrying what they could not deliver, so no trace closes for `grace` seconds.
    """

    def __init__(self, grace: float) -> None:
        self.now = 0.0
        self._grace = grace
        self._gap_at = -math.inf
        self._newest = 0.0
        self._read_at: float | None = None
        self._first_offsets: deque[tuple[int, int]] = deque()

    @property
    def after_gap(self) -> bool:
        return self.now < self._gap_at + self._grace

    def read(self, entry: Entry) -> None:
        self._newest = max(self._newest, entry.time)
        self._read_at = time.monotonic()
        self._move_to(self._newest, at_head=abs(time.time() - entry.time) < _GAP_SECONDS)
        if not self._first_offsets or int(self.now) > self._first_offsets[-1][0]:
            self._first_offsets.append((int(self.now), entry.offset))

    def idle_until(self, caught_up_at: float) -> None:
        """Add the time that has passed with nothing to read. Only its length counts: this machine's date may be off."""
        if self._read_at is not None:
            self._move_to(self._newest + caught_up_at - self._read_at, at_head=True)

    def first_offset_since(self, moment: float) -> int | None:
        """None if nothing was read since. Earlier moments are forgotten."""
        while self._first_offsets and self._first_offsets[0][0] < int(moment):
            self._first_offsets.popleft()
        return self._first_offsets[0][1] if self._first_offsets else None

    def _move_to(self, moment: float, *, at_head: bool) -> None:
        if at_head and self.now and moment > self.now + _GAP_SECONDS:
            self._gap_at = moment
        self.now = max(self.now, moment)
