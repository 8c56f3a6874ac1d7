"""The open traces of one partition, and when each closes. Times are the partition's clock."""

import heapq
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from groundwatch.traces.extraction import Extraction, Extractor
from groundwatch.traces.otlp import LogEvent, Span
from groundwatch.traces.second_records import CoveredCalls
from groundwatch_consumers.assembler.bugs import skip_after_bug
from groundwatch_consumers.assembler.options import AssemblerOptions
from groundwatch_consumers.topics.formats import UNKNOWN_APP


@dataclass(slots=True)
class Trace:
    id: str
    first_offset: int
    began: float
    last_seen: float = 0.0
    spans: list[Span] = field(default_factory=list)
    logs: list[LogEvent] = field(default_factory=list)
    size: int = 0
    too_large: bool = False
    scattered: bool = False
    """Some of it came in a record that was not keyed by its id, so other partitions may hold the rest."""
    crowded_out: bool = False
    reprieved: bool = False
    due: float = 0.0
    extraction: Extraction | None = None
    """Of the spans so far, once they have been quiet."""
    counted_late: int = 0


@dataclass
class Room:
    """What all partitions of a process hold."""

    partitions: int = 0
    traces: int = 0
    size: int = 0
    covered: CoveredCalls = field(default_factory=CoveredCalls)


class OpenTraces:
    def __init__(self, options: AssemblerOptions, extractor: Extractor, room: Room) -> None:
        self._options = options
        self._extractor = extractor
        self._room = room
        self._room.partitions += 1
        self._size = 0
        self._traces: OrderedDict[str, Trace] = OrderedDict()
        self._deadlines: list[tuple[float, str]] = []

    @property
    def oldest(self) -> Trace | None:
        return next(iter(self._traces.values()), None)

    def add(self, trace_id: str, parts: list[Span | LogEvent], size: int, offset: int, now: float) -> Trace:
        trace = self._traces.get(trace_id)
        if trace is None:
            trace = self._traces[trace_id] = Trace(trace_id, offset, began=now)
            self._room.traces += 1
        trace.last_seen, trace.extraction, trace.reprieved = now, None, False
        trace.too_large |= (
            len(trace.spans) + len(trace.logs) + len(parts) > self._options.max_trace_spans
            or trace.size + size > self._options.max_trace_bytes
        )
        # The first parts are kept even so, for they name the app.
        if not trace.too_large or not trace.size:
            for part in parts[: self._options.max_trace_spans]:
                trace.spans.append(part) if isinstance(part, Span) else trace.logs.append(part)
            trace.size += size
            self._size += size
            self._room.size += size
        self._schedule(trace, min(self._options.quiet_seconds, self._options.incomplete_seconds))
        return trace

    def examine(self, now: float) -> Iterator[tuple[Trace, Extraction, bool]]:
        """Each trace that has fallen quiet or must make room, with what it holds and whether that closes it."""
        while self._deadlines and self._deadlines[0][0] <= now:
            due, trace_id = heapq.heappop(self._deadlines)
            trace = self._traces.get(trace_id)
            if trace is not None and trace.due == due:
                extraction = self._extract(trace)
                self._schedule(trace, self._patience(extraction), not_before=due)
                if trace.due == due:
                    self._remove(trace)
                    yield trace, self._room.covered.screen(extraction), True
                else:
                    yield trace, extraction, False
        while self._crowded and (trace := self.oldest):
            trace.crowded_out = True
            self._remove(trace)
            yield trace, self._extract(trace), True

    def reprieve(self, now: float, from_offset: int) -> None:
        """After an outage the apps are still retrying, so each trace gets one more quiet period, once.

        Not those from before `from_offset`: they have closed already, and must close no later in a replay.
        """
        for trace in self._traces.values():
            if not trace.reprieved and trace.first_offset >= from_offset:
                trace.reprieved = True
                self._schedule(trace, 0, not_before=max(trace.due, now + self._options.quiet_seconds))

    def leave_room(self) -> None:
        for trace in list(self._traces.values()):
            self._remove(trace)
        self._room.partitions -= 1

    @property
    def _crowded(self) -> bool:
        """Only past its equal part of the room. Else one partition would close new traces while others kept old."""
        room, options = self._room, self._options
        too_many = min(room.traces, len(self._traces) * room.partitions) > options.max_open_traces
        return too_many or min(room.size, self._size * room.partitions) > options.max_open_bytes

    def _extract(self, trace: Trace) -> Extraction:
        if trace.extraction is None:
            try:
                trace.extraction = self._extractor.extract(trace.spans, trace.logs)
            except Exception as error:
                skip = skip_after_bug(trace.id, error)
                trace.extraction = replace(self._extractor.extract([]), trace_id=trace.id, app=UNKNOWN_APP, skip=skip)
            self._room.covered.note(trace.extraction)
        return trace.extraction

    def _patience(self, extraction: Extraction) -> float:
        if not extraction.looks_whole:
            return self._options.incomplete_seconds
        if extraction.parent_missing:
            return self._options.missing_parent_seconds
        # A lone model call may be a second record of a call in another trace, which must be seen first.
        return self._options.quiet_seconds * (1.6 if extraction.bare else 1)

    def _schedule(self, trace: Trace, quiet: float, not_before: float = 0.0) -> None:
        due = max(not_before, min(trace.last_seen + quiet, trace.began + self._options.max_age_seconds))
        if due != trace.due:
            trace.due = due
            heapq.heappush(self._deadlines, (due, trace.id))

    def _remove(self, trace: Trace) -> None:
        del self._traces[trace.id]
        self._room.traces -= 1
        self._size -= trace.size
        self._room.size -= trace.size
