"""What normal was: learned in the first day, refined by days that agree, and raised by a lasting improvement."""

from dataclasses import dataclass, field
from functools import reduce
from math import sqrt

from groundwatch.monitoring.moments import NO_SCORES, Moments

DAY = 86_400.0

_DAYS_TO_FOLLOW = 5
_FEWEST_IN_A_DAY = 30
_SURE = 3.0
"""Standard errors."""
_LEVEL_MEMORY = 2000
_SWING_HALF_LIFE = 7 * DAY


@dataclass(slots=True)
class Baseline:
    scores: Moments = NO_SCORES
    settled: bool = False
    """It has seen a whole day."""
    lowest: float = 0.0
    """The highest level that the app was surely at. Refining never goes below it, so a slow decline is not absorbed."""

    today: Moments = NO_SCORES
    today_began: float | None = None
    better_days: list[Moments] = field(default_factory=list)

    level: Moments = NO_SCORES
    swing: float = 0.0
    """How far the level has lately strayed from the baseline, beyond noise, as it does in a daily cycle."""

    @property
    def mean(self) -> float:
        return max(self.scores.mean, self.lowest)

    def learn(self, scores: Moments, time: float, tolerance: float) -> None:
        """Take scores that raised no suspicion."""
        if self.today_began is None:
            self.today_began = time
        self.today = self.today.plus(scores)
        if not self.settled:
            self.scores = self.scores.plus(scores)
        self.level = self.level.rolled(scores, _LEVEL_MEMORY)
        noise = sqrt(self.scores.variance / (2 * self.level.n))
        self.swing = max(self.swing, abs(self.level.mean - self.mean) - 2 * noise)
        if time - self.today_began >= DAY and self.today.n >= _FEWEST_IN_A_DAY:
            self._close_day(tolerance)
            self.swing *= 0.5 ** ((time - self.today_began) / _SWING_HALF_LIFE)
            self.today, self.today_began = NO_SCORES, time

    def resume(self, time: float) -> None:
        """After an incident, whose days say nothing of what is normal."""
        self.better_days = []
        if self.settled:
            self.today, self.today_began = NO_SCORES, time

    def _close_day(self, tolerance: float) -> None:
        # Only whole days count, so that a daily cycle cancels out.
        if self.settled:
            better = self.today.mean > self.mean + tolerance / 2
            self.better_days = [*self.better_days[1 - _DAYS_TO_FOLLOW :], self.today] if better else []
            imprecise = self.scores.error > tolerance / 12
            if imprecise and abs(self.today.errors_above(self.scores)) < _SURE:
                self.scores = self.scores.plus(self.today)
        if len(self.better_days) == _DAYS_TO_FOLLOW:
            # The first of these days may have begun before the improvement.
            improved = reduce(Moments.plus, self.better_days[1:])
            if improved.errors_above(self.scores) > _SURE:
                self.scores, self.level, self.swing, self.better_days = improved, NO_SCORES, tolerance, []
        self.settled = True
        self.lowest = max(self.lowest, self.scores.mean - _SURE * self.scores.error)
