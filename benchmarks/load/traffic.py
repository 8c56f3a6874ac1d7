"""The support-desk traces, spread over several apps. No two queries are alike, so the cache saves nothing."""

import time
from itertools import count, cycle, islice

from benchmarks.ingest import posting
from benchmarks.judge_cost import cost_traces
from benchmarks.load.pipeline import Pipeline
from groundwatch.records import Sample
from groundwatch.sampling import SamplingOptions
from groundwatch_consumers.topics.formats import Task, encode_task
from harness.workload import as_export, traces

APPS = [f"desk-{number}" for number in range(10)]


class Backlog:
    """Puts interactions straight on the scorers' topic."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.queued = 0
        self._topics = pipeline.topics
        self._rows = zip(count(), cycle(cost_traces()), cycle(APPS))

    def add(self, interactions: int) -> None:
        messages = []
        for number, row, app in islice(self._rows, interactions):
            own = {"id": f"{number:032x}", "trace_id": f"{number:032x}", "query": f"{row.query} {number}", "app": app}
            messages.append(
                encode_task(Task(interaction=row.model_copy(update=own), sample=Sample(), time=time.time()))
            )
        self._topics.publish(messages).result()
        self.queued += interactions


class Exporter:
    """Sends OTLP to the pipeline's first process."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._receiver = pipeline.processes[0]
        self._traces, self._apps = traces(), cycle(APPS)
        self._positions: list[float] = []

    def send(self, requests: int, traces_each: int, per_second: float | None = None) -> None:
        """Without `per_second`, as fast as they are taken."""
        began = time.monotonic()
        with posting(self._receiver) as post:
            for number in range(1, requests + 1):
                post(self._request(traces_each))
                if per_second:
                    time.sleep(max(0.0, began + number * traces_each / per_second - time.monotonic()))

    def sampled_at(self, rate: float) -> int:
        return sum(position < rate for position in self._positions)

    def _request(self, size: int) -> bytes:
        batch = list(islice(self._traces, size))
        for spans in batch:
            trace_id = spans[0].trace_id.hex()
            self._positions.append(SamplingOptions().position(trace_id.encode()))
            values = [(pair.key, pair.value) for span in spans for pair in span.attributes]
            query = next(value.string_value for key, value in values if key == "input.value")
            for _, value in values:
                if value.string_value == query:
                    value.string_value = f"{query} {len(self._positions)}"
        return as_export([span for spans in batch for span in spans], next(self._apps))
