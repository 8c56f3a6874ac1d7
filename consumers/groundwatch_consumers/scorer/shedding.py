"""Thins a backlog evenly, so that the gauges stay fresh and unbiased."""

from collections import Counter

from groundwatch.records import Sample
from groundwatch_consumers.scorer.options import ScorerOptions

_RECENT = 2000


class Shedder:
    """Once lag passes its limit, keeps a share that falls with the lag, until the backlog is nearly gone."""

    def __init__(self, options: ScorerOptions) -> None:
        self._options = options
        self._shedding = False
        self._recent: Counter[str] = Counter()

    def thin(self, app: str, sample: Sample, lag: float) -> Sample | None:
        """The sample with its rate multiplied by the share that is kept, or None if this one is shed."""
        self._note(app)
        fresh = self._options.max_lag_seconds / 10
        self._shedding = self._options.shed and lag > (fresh / 2 if self._shedding else self._options.max_lag_seconds)
        if not self._shedding:
            return sample
        # Every app gets an equal part of what is kept, so the noisy one bears the shedding.
        equal_part = self._recent.total() / len(self._recent)
        keep = min(1.0, fresh / lag * equal_part / self._recent[app])
        if sample.forced:
            return sample if sample.u - sample.rate < keep * (1 - sample.rate) else None
        thinned = Sample(u=sample.u, rate=sample.rate * keep, base_rate=sample.base_rate * keep)
        return None if thinned.forced else thinned

    def _note(self, app: str) -> None:
        if self._recent.total() >= _RECENT:
            self._recent = +Counter({name: count // 2 for name, count in self._recent.items()})
        self._recent[app] += 1
