"""How far a judge agrees with people, and what its pass rate is once its errors are allowed for."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from math import hypot, sqrt
from typing import NamedTuple, Self

_Z = 1.959964  # Two-sided 95%.


class Interval(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True)
class Confusion:
    """Counts of items by who passed them. A measure is None where these counts leave it undefined."""

    both_pass: int = 0
    judge_only: int = 0
    person_only: int = 0
    both_fail: int = 0

    @classmethod
    def of(cls, verdicts: Iterable[tuple[bool, bool]]) -> Self:
        """From pairs of the judge's verdict and the person's."""
        seen = Counter(verdicts)
        return cls(seen[True, True], seen[True, False], seen[False, True], seen[False, False])

    @property
    def total(self) -> int:
        return self.both_pass + self.judge_only + self.person_only + self.both_fail

    @property
    def agreement(self) -> float | None:
        return (self.both_pass + self.both_fail) / self.total if self.total else None

    @property
    def kappa(self) -> float | None:
        """Cohen's kappa: agreement beyond what chance would give."""
        judge_passes, person_passes = self.both_pass + self.judge_only, self.both_pass + self.person_only
        apart_by_chance = judge_passes * (self.total - person_passes) + person_passes * (self.total - judge_passes)
        return 1 - self.total * (self.judge_only + self.person_only) / apart_by_chance if apart_by_chance else None

    @property
    def balanced_accuracy(self) -> float | None:
        passes, failures = self.both_pass + self.person_only, self.both_fail + self.judge_only
        return (self.both_pass / passes + self.both_fail / failures) / 2 if passes and failures else None


def wilson(successes: float, n: float) -> Interval:
    """The 95% interval of a proportion. `n` may be an effective sample size, and so not whole."""
    if n <= 0:
        return Interval(0.0, 1.0)
    centre = (successes + _Z**2 / 2) / (n + _Z**2)
    half = _Z * sqrt(max(0.0, successes * (n - successes)) / n + _Z**2 / 4) / (n + _Z**2)
    return Interval(max(0.0, centre - half), min(1.0, centre + half))


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def corrected_pass_rate(labelled: Confusion, judge_pass_rate: float, judged: float) -> Estimate | None:
    """The share of the traffic that people would pass, with its 95% interval; None without labels.

    This is prediction-powered inference for a judge that says pass or fail, where the best weight for its predictions
    comes down to stratifying by them: of what the judge passes, and of what it fails, the labels tell how much people
    pass, and the judge's rate over `judged` interactions tells how much there is of each.

    The usual normal interval has no width until a reviewer first disagrees, so this one is put together from the
    three proportions' Wilson intervals.
    """
    if not labelled.total:
        return None
    value = below = above = 0.0
    rates: list[float] = []
    for share, passes, n in (
        (judge_pass_rate, labelled.both_pass, labelled.both_pass + labelled.judge_only),
        (1 - judge_pass_rate, labelled.person_only, labelled.person_only + labelled.both_fail),
    ):
        # Where no label says otherwise the judge is believed, and the interval allows for anything.
        rate = passes / n if n else float(not rates)
        low, high = wilson(passes, n)
        value += share * rate
        below, above = hypot(below, share * (rate - low)), hypot(above, share * (high - rate))
        rates.append(rate)
    slope = rates[0] - rates[1]
    down, up = sorted(slope * (bound - judge_pass_rate) for bound in wilson(judge_pass_rate * judged, judged))
    return Estimate(value, max(0.0, value - hypot(below, down)), min(1.0, value + hypot(above, up)))
