"""The scorer: judges many interactions at once, and publishes each partition's in the order that they came."""

import asyncio
import logging
import queue
import time
import uuid
from collections import deque
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass
from typing import cast

from groundwatch.errors import JudgeUnavailable, ServerUnavailable
from groundwatch.records import Evaluation
from groundwatch_consumers.dead_letters import set_aside
from groundwatch_consumers.output import Output
from groundwatch_consumers.scorer.options import ScorerOptions
from groundwatch_consumers.scorer.panel import Panel
from groundwatch_consumers.scorer.shedding import Shedder
from groundwatch_consumers.scorer.window import JudgesLoop, Window
from groundwatch_consumers.tallies import Tallies
from groundwatch_consumers.topics.formats import Counted, Task, decode_task, encode_evaluation
from groundwatch_consumers.topics.protocol import Checkpoint, Entry, Message, Topic, Topics

logger = logging.getLogger(__name__)

_GRACE_SECONDS = 10.0
_TALLY_SECONDS = 2.0


@dataclass(slots=True)
class _Job:
    """Task and evaluation are held encoded, in a third of the memory, since a backlog makes hundreds of jobs wait."""

    entry: Entry
    task_time: float
    result: Future[Message] | None = None


class Scorer:
    """The judges run on `loop`, in another thread, so that a slow one never holds up polling."""

    name = "scorer"
    topic: Topic = "interactions"

    def __init__(self, topics: Topics, options: ScorerOptions, panel: Panel, loop: JudgesLoop) -> None:
        self._topics = topics
        self._options = options
        self._panel = panel
        self._loop = loop
        self._shedder = Shedder(options)
        self._workers: set[_Worker] = set()
        self._started_at: dict[Future[Message], float] = {}
        self._window = Window(options.max_in_flight, loop.idle_seconds)
        self._outages: queue.SimpleQueue[tuple[str, JudgeUnavailable]] = queue.SimpleQueue()
        self._tallies = Tallies(f"scorer/{uuid.uuid4().hex}")
        self._tally_at = 0.0

    def open(self, partition: int, committed: Checkpoint | None) -> "_Worker":
        worker = _Worker(self, Output(self._topics), committed, self._options.max_in_flight)
        self._workers.add(worker)
        return worker

    def release(self, worker: "_Worker", unfinished: list[Future[Message]]) -> None:
        """Calls that are under way are paid for, so they get a moment to reach the cache, for the next owner."""
        self._workers.discard(worker)
        for result in unfinished:
            self._loop.call_soon_threadsafe(self._loop.call_later, _GRACE_SECONDS, result.cancel)

    @property
    def most_waiting(self) -> int:
        """One partition's share of a window's worth of tasks. The rest of a backlog stays in the topic."""
        return max(1, self._options.max_in_flight // len(self._workers))

    def queued_seconds(self) -> float:
        """Hours of a small app's backlog fit in memory, where the topic's lag does not show them."""
        return max((time.time() - w.waiting[0].entry.time for w in self._workers if w.waiting), default=0.0)

    def dispatch(self) -> None:
        """Start the oldest waiting tasks of all partitions, so that none falls behind the others."""
        self._adjust_window()
        while len(self._started_at) < self._window.size and (ready := [w.waiting for w in self._workers if w.waiting]):
            job = min(ready, key=lambda waiting: waiting[0].task_time).popleft()
            job.result = self._start(decode_task(job.entry.message.value))
        self._report_outages()

    def _adjust_window(self) -> None:
        in_flight, finished = len(self._started_at), [result for result in self._started_at if result.done()]
        self._window.adjust(in_flight, [time.monotonic() - self._started_at.pop(result) for result in finished])

    def _start(self, task: Task) -> Future[Message]:
        sample = self._shedder.thin(task.interaction.app, task.sample, lag=time.time() - task.time)
        if sample is None:
            return _shed(task)
        result = asyncio.run_coroutine_threadsafe(self._judge(task.model_copy(update={"sample": sample})), self._loop)
        self._started_at[result] = time.monotonic()
        return result

    async def _judge(self, task: Task) -> Message:
        return encode_evaluation(await self._panel.evaluate(task, self._note_outage))

    def _note_outage(self, app: str, outage: JudgeUnavailable) -> None:
        self._outages.put((app, outage))

    def _report_outages(self) -> None:
        """No evaluation flows during an outage, so this is how the monitor learns of it."""
        if time.monotonic() >= self._tally_at:
            self._tally_at = time.monotonic() + _TALLY_SECONDS
            while not self._outages.empty():
                app, outage = self._outages.get()
                self._tallies.add(app, time.time(), cast(Counted, f"judge_{outage.cause}"))
            self._topics.publish(self._tallies.changed())


class _Worker:
    def __init__(self, stage: Scorer, output: Output, committed: Checkpoint | None, capacity: int) -> None:
        self.start_offset = committed.offset if committed else None
        self.waiting: deque[_Job] = deque()
        self._stage = stage
        self._output = output
        self._capacity = capacity
        self._jobs: deque[_Job] = deque()
        self._next_offset = self._published_to = self.start_offset

    @property
    def full(self) -> bool:
        # Finished jobs wait behind a slow one, so more are held than are in flight.
        too_many = len(self.waiting) >= self._stage.most_waiting or len(self._jobs) >= 4 * self._capacity
        return too_many or self._output.full

    def submit(self, entry: Entry) -> None:
        self._next_offset = entry.offset + 1
        job = _Job(entry, decode_task(entry.message.value).time)
        self._jobs.append(job)
        self.waiting.append(job)

    def advance(self, caught_up_at: float | None) -> Checkpoint | None:
        self._stage.dispatch()
        # In input order: in an outage, the zeros that need no call would otherwise overtake the rest.
        messages = []
        while self._jobs and (result := self._jobs[0].result) and result.done():
            entry = self._jobs.popleft().entry
            try:
                messages.append(result.result())
            except (CancelledError, ServerUnavailable):
                raise  # No fault of the interaction, which is read again.
            except Exception as error:  # Trying again would pay the judge again, and fail again.
                logger.exception("The scorer sets aside an interaction that it fails on.")
                messages += set_aside(entry, error)
        offset = self._jobs[0].entry.offset if self._jobs else self._next_offset
        if offset is not None and offset != self._published_to:
            self._published_to = offset
            self._output.publish(messages, then=Checkpoint(offset, offset))
        return self._output.reached()

    def drain(self) -> bool:
        self.waiting.clear()
        return self._output.empty and not (self._jobs and self._jobs[0].result)

    def abandon(self) -> None:
        self._stage.release(self, [job.result for job in self._jobs if job.result])


def _shed(task: Task) -> Future[Message]:
    evaluation = Evaluation(
        interaction=task.interaction, scores={}, sample=task.sample, time=task.time, scored_at=time.time(), shed=True
    )
    result: Future[Message] = Future()
    try:
        result.set_result(encode_evaluation(evaluation))
    except Exception as error:  # For the task's own worker to set aside, which may not be the caller.
        result.set_exception(error)
    return result
