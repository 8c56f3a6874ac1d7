"""Watches one app: feeds its detectors, and makes one incident of whatever drifts together."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b

from groundwatch.metrics.metric import Metric
from groundwatch.monitoring.alerts import Alert, floor_alert, incident_alert
from groundwatch.monitoring.detector import Detector
from groundwatch.monitoring.diagnosis import diagnose
from groundwatch.monitoring.moments import Moments
from groundwatch.monitoring.options import DriftOptions
from groundwatch.monitoring.records import Cause, Diagnosis, Incident, Observation, Reading
from groundwatch.monitoring.repeats import Repeats, query_key
from groundwatch.monitoring.series import Series
from groundwatch.monitoring.slices import slices_of

logger = logging.getLogger(__name__)

History = Callable[[float, float, int], list[Observation]]
"""The newest so many observations from one time up to another, oldest first."""

_JUDGES_KEPT = 3
_OBSERVATIONS_BEFORE = 200
_OBSERVATIONS_AFTER = 400
_MOST_BETWEEN_DIAGNOSES = 200
_AN_INSTANT = 1e-3


@dataclass(slots=True)
class WatchState:
    repeats: Repeats = field(default_factory=Repeats)
    series: list[Series] = field(default_factory=list)
    """The most recently fed last."""
    time: float = 0.0
    """Of the newest observation. Those of one app arrive a little out of order."""

    incident: Incident | None = None
    drifting: list[str] = field(default_factory=list)
    causes_told: list[Cause] = field(default_factory=list)
    scores_in_incident: int = 0
    diagnose_at: int = 0


class Watch:
    """Changes `state` in place. What is to be stored and told gathers in `incidents` and `alerts`."""

    def __init__(
        self, app: str, state: WatchState, options: DriftOptions, metrics: Mapping[str, Metric], history: History
    ) -> None:
        self._app, self._state, self._options, self._metrics, self._history = app, state, options, metrics, history
        self.incidents: dict[str, Incident] = {}
        self.alerts: list[Alert] = []

    def observe(self, observation: Observation, query: str) -> None:
        state = self._state
        state.time = max(state.time, observation.time)
        key = query_key(query)
        if key is not None and state.repeats.is_hot(key):
            return
        for metric in observation.values:
            self._feed(metric, observation, state.time)
        state.scores_in_incident += 1
        if {series.metric for series in state.series if series.drifting} != set(state.drifting):
            self._update_incident(observation.id)

    def refresh(self) -> None:
        """Bring an open incident's figures up to date, and now and then its diagnosis."""
        if self._state.incident:
            self._update_incident()

    def accept(self) -> None:
        """End the open incident, and take the scores since it began as the start of a new baseline."""
        state, options = self._state, self._options
        if not state.incident:
            return
        latest = self._history(state.incident.began_at + _AN_INSTANT, state.time + _AN_INSTANT, options.warm_up_scores)
        moved = {series.metric for series in state.series if series.drifting or self._has_moved(series, latest)}
        floors = {series.metric for series in state.series if series.below_floor}
        state.series = [series for series in state.series if series.metric not in moved]
        told = len(self.alerts)
        for observation in latest:
            for metric in moved & observation.values.keys():
                self._feed(metric, observation, observation.time)
        # A floor is no matter of acceptance: it stands as it stood.
        del self.alerts[told:]
        for series in state.series:
            series.below_floor = series.metric in floors
        self._end(state.incident.model_copy(update={"status": "accepted"}))

    def readings(self) -> list[Reading]:
        """One for each metric: of the judge that is in use, unless an earlier one's drift is still unresolved."""
        shown = {series.metric: series for series in sorted(self._state.series, key=lambda one: bool(one.drifting))}
        return [shown[metric].reading(self._options) for metric in sorted(shown)]

    @cached_property
    def _slice_options(self) -> DriftOptions:
        """Slices are many and differ by nature, so one must fall further, and more surely, than the whole."""
        budget, drop = self._options.false_alarms_per_month / 20, self._options.smallest_drop * 2
        return self._options.model_copy(update={"false_alarms_per_month": budget, "smallest_drop": drop})

    def _feed(self, metric: str, observation: Observation, time: float) -> None:
        options, value = self._options, observation.values[metric]
        series = self._series(metric, observation.judges.get(metric, ""))
        was_below = series.below_floor
        series.observe(value, time, options)
        if metric in options.paging_metrics:
            series.observe_slices(slices_of(observation, options.slice_attributes), value, self._slice_options)
        if series.below_floor != was_below:
            self.alerts.append(floor_alert(self._app, series.reading(options)))

    def _series(self, metric: str, judge: str) -> Series:
        everything = self._state.series
        peers = [one for one in everything if one.metric == metric]
        series = next((one for one in peers if one.judge == judge), None)
        if series is None:
            is_rate = metric in self._metrics and not self._metrics[metric].is_quality
            series = Series(metric, judge, mirrored=Detector() if is_rate else None)
            if len(peers) >= _JUDGES_KEPT:
                everything.remove(min(peers, key=lambda one: bool(one.drifting)))
        elif series is peers[-1]:
            return series
        else:
            everything.remove(series)
        # The floor's alert belongs to the metric, so it passes from judge to judge.
        series.below_floor = bool(peers) and peers[-1].below_floor
        everything.append(series)
        return series

    def _has_moved(self, series: Series, latest: list[Observation]) -> bool:
        """Such a metric would soon warn of the very change that was accepted."""
        scores = Moments.of(one.values[series.metric] for one in latest if series.metric in one.values)
        beyond_tolerance = abs(scores.mean - series.whole.baseline.mean) > self._options.tolerance
        return scores.n > 0 and beyond_tolerance and series.severity(self._options) == "warn"

    def _update_incident(self, raised_by: str = "") -> None:
        state, options = self._state, self._options
        drifting = {series.metric: (series, detector) for series in state.series if (detector := series.drifting)}
        joined = drifting.keys() - set(state.drifting)
        state.drifting = sorted(drifting)
        earlier = state.incident
        if not drifting:
            if earlier:
                self._end(earlier.model_copy(update={"status": "recovered"}))
            return
        if not earlier:
            state.causes_told, state.scores_in_incident = [], 0
        shifts = {shift.metric: shift for shift in earlier.shifts} if earlier else {}
        shifts |= {metric: series.shift(detector) for metric, (series, detector) in drifting.items()}
        gravest_first = sorted(shifts.values(), key=lambda shift: shift.metric not in options.paging_metrics)
        stretches = [detector.since_change for _, detector in drifting.values()]
        pages = bool(joined & set(options.paging_metrics))
        incident = Incident(
            id=earlier.id if earlier else blake2b(f"{self._app} {raised_by}".encode(), digest_size=8).hexdigest(),
            app=self._app,
            status="open",
            severity="page" if gravest_first[0].metric in options.paging_metrics else "warn",
            began_at=earlier.began_at if earlier else min(one.began_at for one in stretches),
            detected_at=earlier.detected_at if earlier else state.time,
            shifts=gravest_first,
            diagnosis=earlier.diagnosis if earlier else None,
        )
        if joined:
            incident = self._diagnosed(incident, state.time)
        elif len(drifting) == len(shifts) and state.scores_in_incident >= state.diagnose_at:
            # Once a recovery is under way, the newest scores no longer show the fault.
            incident = self._diagnosed(incident, min(one.until for one in stretches))
        state.incident = self.incidents[incident.id] = incident
        cause = incident.diagnosis.cause if incident.diagnosis else "unknown"
        if not earlier or pages or cause not in (*state.causes_told, "unknown"):
            state.causes_told = sorted({*state.causes_told, cause})
            self.alerts.append(incident_alert(incident))

    def _diagnosed(self, incident: Incident, until: float) -> Incident:
        state, start = self._state, incident.began_at + _AN_INSTANT
        before = self._history(0.0, start, _OBSERVATIONS_BEFORE)
        after = self._history(start, until + _AN_INSTANT, _OBSERVATIONS_AFTER)
        state.diagnose_at = state.scores_in_incident + min(5 + state.scores_in_incident // 3, _MOST_BETWEEN_DIAGNOSES)
        drifting = [shift for shift in incident.shifts if shift.metric in state.drifting]
        try:
            diagnosis = diagnose(drifting, before, after, self._metrics, self._options)
        except Exception as error:  # The alert matters more than its cause.
            logger.exception("The diagnosis of incident %s failed.", incident.id)
            explanation = f"The diagnosis failed with {type(error).__name__}. The monitor's log shows where."
            diagnosis = Diagnosis(cause="unknown", explanation=explanation)
        return incident.model_copy(update={"diagnosis": diagnosis})

    def _end(self, incident: Incident) -> None:
        self._state.incident, self._state.drifting = None, []
        self.incidents[incident.id] = incident.model_copy(update={"ended_at": self._state.time})
        self.alerts.append(incident_alert(self.incidents[incident.id]))
