"""What normal was: learned in the first day, refined by days that agree, and raised by a lasting improvement."""

from dataclasses import dataclass, field
from functools import reduce
from math import sqrt

from groundwatch.monitoring.moments import NO_SCORES, Moments

DAY = 86_400.0

_DAYS_TO_FOLLOW = 5
_FEWEST_IN_A_DAY = 30
_SURE = 3.0
_ROOM_TO_REFINE = 2.5
"""Both in standard errors."""
_PRESENT_MEMORY = 1000
_LEVEL_MEMORY = 2000
_SWING_HALF_LIFE = 7 * DAY


@dataclass(slots=True)
class Baseline:
    scores: Moments = NO_SCORES
    days: int = 0
    """How many whole days it has seen."""
    lowest: float = 0.0
    """The highest level that the app was surely at. Refining never goes below it, so a slow decline is not absorbed."""

    today: Moments = NO_SCORES
    today_began: float | None = None
    better_days: list[Moments] = field(default_factory=list)

    present: Moments = NO_SCORES
    level: Moments = NO_SCORES
    swing: float = 0.0
    """How far the level has lately strayed from the baseline, beyond noise, as it does in a daily cycle."""

    @property
    def settled(self) -> bool:
        return self.days > 0

    @property
    def mean(self) -> float:
        return max(self.scores.mean, self.lowest)

    @property
    def flaw_scale(self) -> float:
        """The mean of 1 − x² over that of 1 − x. It lies in 1..2, and at the cautious end if there are few flaws."""
        n, total, squares = self.scores
        return (n - squares + 0.2) / (n - total + 0.1)

    def learn(self, scores: Moments, time: float, tolerance: float) -> None:
        """Take scores that raised no suspicion."""
        if self.today_began is None:
            self.today_began = time
        self.today = self.today.plus(scores)
        if not self.settled:
            self.scores = self.scores.plus(scores)
        self.present = self.present.rolled(scores, _PRESENT_MEMORY)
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
            # Every day that is taken in could hold a little of a slow decline, so after a week less precision will do.
            imprecise = self.scores.error > tolerance / (12 if self.days < 7 else 3)
            if imprecise and abs(self.today.errors_above(self.scores)) < _SURE:
                self.scores = self.scores.plus(self.today)
        if len(self.better_days) == _DAYS_TO_FOLLOW:
            # The first of these days may have begun before the improvement.
            improved = reduce(Moments.plus, self.better_days[1:])
            if improved.errors_above(self.scores) > _SURE:
                self.scores, self.level, self.swing, self.better_days = improved, NO_SCORES, tolerance, []
        self.days += 1
        self.lowest = max(self.lowest, self.scores.mean - _ROOM_TO_REFINE * self.scores.error)
