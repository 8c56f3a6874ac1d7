"""Tells a question that is asked over and over from the rest of the traffic."""

from dataclasses import dataclass, field
from math import sqrt
from zlib import crc32

_MEMORY = 256
_TIMES_ITS_SHARE = 3


def query_key(query: str | None) -> int | None:
    """None where there is no query to compare."""
    words = query.casefold().split() if query else None
    return crc32(" ".join(words).rstrip("?!. ").encode(errors="replace")) if words else None


@dataclass(slots=True)
class Repeats:
    """A query is hot while it comes over three times as often as its fair share of the app's different queries.

    The share is relative, so an app that is only ever asked the same 50 questions keeps most of its scores. What is
    passed over never depends on the score, so the mean of the rest is unbiased.
    """

    position: int = 0
    last_seen: dict[int, int] = field(default_factory=dict)
    gaps: dict[int, float] = field(default_factory=dict)
    """For each query that has come again: how many queries usually lie from one time to the next."""
    variety: float = 0.0
    """How many different queries there have been lately."""

    def is_hot(self, key: int) -> bool:
        """Count one more query."""
        position = self.position = self.position + 1
        before = self.last_seen.get(key)
        self.last_seen[key] = position
        if not position % _MEMORY:
            self._forget()
        if before is None:
            return False
        gap = position - before
        usual = self.gaps[key] = round(sqrt(gap * self.gaps.get(key, gap)), 1)
        variety = len(self.last_seen) if position < _MEMORY else self.variety
        return usual * _TIMES_ITS_SHARE <= variety

    def _forget(self) -> None:
        oldest = self.position - _MEMORY
        self.last_seen = {key: seen for key, seen in self.last_seen.items() if seen > oldest}
        self.gaps = {key: gap for key, gap in self.gaps.items() if key in self.last_seen}
        # Variety fades slowly and never wholly, or a flood of one question would come to pass for normal traffic.
        self.variety = max(len(self.last_seen), 0.85 * self.variety, min(self.variety, _TIMES_ITS_SHARE))
