"""One app's scores of one metric by one judge: the detectors that watch them, and where they stand."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from groundwatch.monitoring.baseline import DAY, Baseline
from groundwatch.monitoring.detector import Detector
from groundwatch.monitoring.options import DriftOptions
from groundwatch.monitoring.records import Reading, Severity, Shift

SHOWN_DROP = 0.10

_MOST_SLICES = 12
"""In each dimension."""
_GONE_AFTER_SCORES = 100
_GONE_AFTER_GAPS = 15
_FEWEST_FOR_THE_FLOOR = 30


@dataclass(slots=True)
class SliceWatch:
    """One version, model or attribute value, watched apart so that the rest of the traffic does not drown it."""

    dimension: str
    value: str
    newcomer: bool
    """It appeared once the app had a baseline, as a canary does, and is held to that one. Others learn their own."""
    first_n: int
    last_n: int
    detector: Detector

    def is_gone(self, whole: Detector) -> bool:
        """As a canary is after a rollback. An old slice, such as a tenant, may only be asleep."""
        usual_gap = (self.last_n - self.first_n + 1) / self.detector.n
        missed = whole.n - self.last_n > max(_GONE_AFTER_SCORES, _GONE_AFTER_GAPS * usual_gap)
        return missed and (self.newcomer or whole.time - self.detector.time > DAY)


@dataclass(slots=True)
class Series:
    metric: str
    judge: str
    whole: Detector = field(default_factory=Detector)
    mirrored: Detector | None = None
    """Watches 1 − score, for a rate whose rise matters as much as its fall."""
    slices: list[SliceWatch] = field(default_factory=list)
    below_floor: bool = False

    def observe(self, value: float, time: float, options: DriftOptions) -> None:
        self.whole.observe(value, time, options)
        if self.mirrored:
            self.mirrored.observe(1 - value, time, options)
        floor = options.floors.get(self.metric)
        if floor is None:
            self.below_floor = False
        elif (latest := self.whole.latest).n >= min(_FEWEST_FOR_THE_FLOOR, options.warm_up_scores * 0.9):
            # To clear, the mean must be surely above, or one that hovers at the floor would flap.
            clear = min(floor + 2 * latest.error, (1 + floor) / 2)
            self.below_floor = latest.mean < (clear if self.below_floor else floor)

    def observe_slices(self, keys: Iterable[tuple[str, str]], value: float, options: DriftOptions) -> None:
        """Follows `observe` of the same score."""
        for key in keys:
            watch = next((one for one in self.slices if (one.dimension, one.value) == key), None) or self._add(*key)
            watch.last_n = self.whole.n
            if watch.newcomer and not self.whole.baseline.settled:
                watch.detector.baseline.scores = self.whole.baseline.scores
            watch.detector.observe(value, self.whole.time, options)
        self.slices = [one for one in self.slices if not (one.detector.drifting and one.is_gone(self.whole))]

    @property
    def drifting(self) -> Detector | None:
        """The detector that drifts: that of all the traffic if it does, else a slice's."""
        detectors = (self.whole, self.mirrored, *(one.detector for one in self.slices))
        return next((detector for detector in detectors if detector and detector.drifting), None)

    def shift(self, detector: Detector) -> Shift:
        baseline, scores = detector.baseline.mean, detector.since_change
        current = scores.mean
        if detector is self.mirrored:
            baseline, current = 1 - baseline, 1 - current
        return Shift(metric=self.metric, baseline=baseline, current=current, samples=scores.n)

    def severity(self, options: DriftOptions) -> Severity:
        return "page" if self.metric in options.paging_metrics else "warn"

    def reading(self, options: DriftOptions) -> Reading:
        whole = self.whole
        waits = [detector.seconds_to_detect(SHOWN_DROP) for detector in (whole, self.mirrored) if detector]
        return Reading(
            metric=self.metric,
            judge=self.judge,
            state="drifting" if self.drifting else "watching" if whole.armed else "learning",
            scores=whole.n,
            scores_to_arm=options.warm_up_scores,
            baseline=whole.baseline.mean if whole.armed else None,
            tolerance=options.tolerance,
            current=whole.latest.mean,
            seconds_to_detect=min(filter(None, waits), default=None),
            severity=self.severity(options),
            floor=options.floors.get(self.metric),
            below_floor=self.below_floor,
        )

    def _add(self, dimension: str, value: str) -> SliceWatch:
        peers = [one for one in self.slices if one.dimension == dimension]
        if len(peers) >= _MOST_SLICES:
            self.slices.remove(min(peers, key=lambda one: (one.detector.drifting, one.last_n)))
        whole = self.whole
        baseline = Baseline(whole.baseline.scores, days=1) if whole.armed else Baseline()
        self.slices.append(SliceWatch(dimension, value, whole.armed, whole.n, whole.n, Detector(baseline)))
        return self.slices[-1]
