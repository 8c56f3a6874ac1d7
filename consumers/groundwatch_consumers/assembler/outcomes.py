"""What becomes of a closed trace: a task for the scorer, or a count under a named reason."""

from collections import OrderedDict
from typing import NamedTuple

from groundwatch.records import Interaction, Skip, SkipReason
from groundwatch.redaction import Redactor
from groundwatch.sampling import Sampler
from groundwatch.traces.extraction import Extraction
from groundwatch_consumers.assembler.bugs import skip_after_bug
from groundwatch_consumers.assembler.open_traces import Trace
from groundwatch_consumers.assembler.options import AssemblerOptions
from groundwatch_consumers.tallies import Tallies
from groundwatch_consumers.topics.formats import UNKNOWN_APP, Counted, Task, encode_task
from groundwatch_consumers.topics.protocol import MAX_MESSAGE_BYTES, Message

_MAX_TASK_BYTES = MAX_MESSAGE_BYTES * 3 // 4
"""Leaves room for the scores, since an evaluation must fit in one record too."""
_MAX_REMEMBERED = 50_000
_MAX_FINGERPRINTS = 1000
"""Of one trace. An app whose root span never ends sends all its traffic under one id."""


class _Closed(NamedTuple):
    at: float
    fingerprints: tuple[int, ...]


class Outcomes:
    def __init__(
        self, options: AssemblerOptions, sampler: Sampler, redactor: Redactor, tallies: Tallies, emit_from: int
    ) -> None:
        self._options = options
        self._sampler = sampler
        self._redactor = redactor
        self._tallies = tallies
        self._emit_from = emit_from
        self._closed: OrderedDict[str, _Closed] = OrderedDict()
        self._tasks: list[Message] = []

    def take_tasks(self) -> list[Message]:
        tasks, self._tasks = self._tasks, []
        return tasks

    def take(self, trace: Trace, extraction: Extraction, closes: bool) -> None:
        """A trace has fallen quiet; it may stay open for more."""
        try:
            if trace.id in self._closed:
                self._take_tail(trace, extraction, closes)
            elif closes and (obstacle := self._obstacle(trace, extraction)):
                self._skip(trace, extraction.app, obstacle)
                self._remember(trace, [])
            elif closes:
                self._sample(trace, extraction.interactions)
        except Exception as error:
            self._skip(trace, UNKNOWN_APP, skip_after_bug(trace.id, error))

    def take_posted(self, trace: Trace, extraction: Extraction, forced: bool) -> None:
        """An interaction that came whole. A repeat of it is dropped, but its trace's spans may still be open."""
        trace.id = "/".join([trace.id, *(interaction.id for interaction in extraction.interactions)])
        if extraction.skip:
            self._skip(trace, extraction.app, extraction.skip)
        elif forced or trace.id not in self._closed:
            self._sample(trace, extraction.interactions, forced)

    def _take_tail(self, trace: Trace, extraction: Extraction, closes: bool) -> None:
        """Spans that come after their trace has closed are late, unless they hold a whole new interaction."""
        seen = self._closed[trace.id].fingerprints
        whole = extraction.looks_whole and not self._obstacle(trace, extraction)
        new = [i for i in extraction.interactions if whole and not any(f in seen for f in _fingerprints(i))]
        if new and closes:
            self._sample(trace, new)
        elif not new and (late := len(trace.spans) + len(trace.logs) - trace.counted_late):
            trace.counted_late += late
            self._count(trace, extraction.app, "late_spans", late)

    def _obstacle(self, trace: Trace, extraction: Extraction) -> Skip | None:
        def skip(reason: SkipReason, advice: str) -> Skip:
            return Skip(trace_id=trace.id, reason=reason, advice=advice)

        if trace.too_large:
            return skip("too_large", "The trace passed assembler.max_trace_spans or assembler.max_trace_bytes.")
        if trace.crowded_out and (not extraction.looks_whole or extraction.parent_missing):
            return skip(
                "incomplete",
                "The trace was closed early to make room. Raise assembler.max_open_traces and "
                "assembler.max_open_bytes, set a sampling rate, or add assemblers.",
            )
        if trace.scattered and extraction.parent_missing:
            return skip(
                "incomplete",
                "The trace's spans are scattered over partitions. "
                "Set partition_traces_by_id: true on the Collector's Kafka exporter.",
            )
        return extraction.skip

    def _sample(self, trace: Trace, interactions: list[Interaction], forced: bool = False) -> None:
        for interaction in interactions:
            choice = self._sampler.choose(interaction, trace.last_seen, force=forced)
            if choice is None:
                self._count(trace, interaction.app, "not_sampled")
                continue
            redacted = self._redactor.interaction(interaction)
            task = encode_task(
                Task(interaction=redacted, sample=choice.sample, time=trace.last_seen, metrics=choice.metrics)
            )
            if len(task.value) > _MAX_TASK_BYTES:
                advice = f"The query, chunks and answer take over {_MAX_TASK_BYTES:,} bytes even when compressed."
                skip = Skip(trace_id=interaction.trace_id or trace.id, reason="too_large", advice=advice)
                self._skip(trace, interaction.app, skip)
                continue
            self._count(trace, interaction.app, "sampled")
            if trace.first_offset >= self._emit_from:
                self._tasks.append(task)
        self._remember(trace, interactions)

    def _count(self, trace: Trace, app: str, counted: Counted, n: int = 1) -> None:
        self._tallies.add(app, trace.began, counted, n)

    def _skip(self, trace: Trace, app: str, skip: Skip) -> None:
        self._tallies.add(app, trace.began, skip.reason, skip=skip)

    def _remember(self, trace: Trace, interactions: list[Interaction]) -> None:
        earlier = self._closed.pop(trace.id, _Closed(0.0, ())).fingerprints
        fingerprints = (*earlier, *(f for interaction in interactions for f in _fingerprints(interaction)))
        self._closed[trace.id] = _Closed(trace.last_seen, fingerprints[-_MAX_FINGERPRINTS:])
        forget_before = trace.last_seen - self._options.max_age_seconds - self._options.incomplete_seconds
        while len(self._closed) > _MAX_REMEMBERED or next(iter(self._closed.values())).at < forget_before:
            self._closed.popitem(last=False)


def _fingerprints(interaction: Interaction) -> tuple[int, int]:
    """A second instrumentation of the same call has another span, and so another id, but the same words."""
    return hash(interaction.id), hash((interaction.query, interaction.answer))
