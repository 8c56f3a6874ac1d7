"""Sums are kept by day, hour and minute, so that any range of time is a few rows."""

from math import ceil, floor
from typing import NamedTuple

MINUTE, HOUR, DAY = 60, 3600, 86400
WIDTHS = (DAY, HOUR, MINUTE)
MINUTES_KEPT_FOR = 8 * DAY
ALL_TIME = 0
"""The width and start of the totals behind Prometheus counters, which nothing ever lowers."""


class Span(NamedTuple):
    """From `since` up to but without `until`, in whole periods of `width`; None where not even minutes fit."""

    width: int | None
    since: float
    until: float


def periods_of(time: float) -> list[tuple[int, int]]:
    """The width and start of each period that holds the time."""
    return [(width, int(time // width) * width) for width in WIDTHS]


def cover(since: float, until: float, widths: tuple[int, ...] = WIDTHS) -> list[Span]:
    """The range, cut into the fewest periods."""
    if since >= until:
        return []
    if not widths:
        return [Span(None, since, until)]
    width, narrower = widths[0], widths[1:]
    first, last = ceil(since / width) * width, floor(until / width) * width
    if first >= last:
        return cover(since, until, narrower)
    return [*cover(since, first, narrower), Span(width, first, last), *cover(last, until, narrower)]
