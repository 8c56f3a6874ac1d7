"""One app's state for the length of one transaction: loaded, moved on, and saved with all that follows from it."""

from dataclasses import dataclass, field
from functools import partial
from time import time as wall_clock
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import from_json

from groundwatch.errors import ServerUnavailable
from groundwatch.metrics.catalog import Catalog
from groundwatch.monitoring.alerts import Alert
from groundwatch.monitoring.options import DriftOptions
from groundwatch.monitoring.records import Observation
from groundwatch.monitoring.watch import Watch, WatchState
from groundwatch.records import Evaluation
from groundwatch_consumers.monitor.sight import Sight
from groundwatch_consumers.store.monitoring import MonitorTransaction

VERSION = 1


@dataclass(slots=True)
class _State:
    version: int = VERSION
    watch: WatchState = field(default_factory=WatchState)
    sight: Sight = field(default_factory=Sight)


_STATE = TypeAdapter(_State)


class App:
    def __init__(self, name: str, transaction: MonitorTransaction, drift: DriftOptions, catalog: Catalog) -> None:
        self._name, self._transaction, self._drift = name, transaction, drift
        self._stored = transaction.load_state(name)
        self._state = _decode(self._stored) if self._stored else _State()
        self.sight = self._state.sight
        self.watch = Watch(name, self._state.watch, drift, catalog.by_name, partial(transaction.observations, name))

    def take(self, evaluation: Evaluation, new_metrics: set[str], stale_seconds: float) -> None:
        """`new_metrics` are those that had no value in the store, so that a replayed record moves nothing."""
        time, scores = evaluation.time, evaluation.scores
        # One time from a clock that ran ahead must not make all later ones stale.
        newest = min(self._state.watch.time, wall_clock())
        if evaluation.backfilled or evaluation.sample.forced or newest - time > stale_seconds:
            return
        # What counts is whether the metrics that page are scored; the cheap ones go on through a judge's failure.
        vital = [score for name, score in scores.items() if name in self._drift.paging_metrics] or [*scores.values()]
        if evaluation.scored_at - time > stale_seconds:
            self.sight.missed("stale", evaluation.scored_at)
            return
        if any(score.status == "scored" for score in vital):
            if new_metrics:
                self.sight.scored(time)
        elif time > self.sight.scored_at:
            self.sight.missed("shed" if evaluation.shed or not vital else vital[0].status, time)
        if new_metrics and evaluation.sample.feeds_detector:
            self.watch.observe(_observation(evaluation, new_metrics), evaluation.interaction.query)

    def save(self) -> list[Alert]:
        """Returns what is to be told."""
        self.watch.refresh()
        encoded = _STATE.dump_json(self._state).decode()
        if encoded != self._stored and (self._stored or self._state != _State()):
            self._transaction.save_state(self._name, encoded)
            self._transaction.save_readings(self._name, self.watch.readings())
            for incident in self.watch.incidents.values():
                self._transaction.save_incident(incident)
        return self.watch.alerts


def _observation(evaluation: Evaluation, metrics: set[str]) -> Observation:
    interaction = evaluation.interaction
    scores = {name: score for name, score in evaluation.scores.items() if name in metrics}
    return Observation(
        id=interaction.id,
        time=evaluation.time,
        version=interaction.version,
        model=interaction.model,
        attributes=interaction.attributes,
        values={name: score.value for name, score in scores.items() if score.value is not None},
        judges={name: score.judge for name, score in scores.items()},
    )


def _decode(stored: str) -> _State:
    document: dict[str, Any] = from_json(stored)
    if document["version"] > VERSION:
        raise ServerUnavailable("The detectors' state was written by a newer groundwatch. Upgrade this monitor.")
    return _STATE.validate_python(document)
