"""The sequential test of one stream of scores against its learned baseline."""

from dataclasses import dataclass, field
from typing import Literal

from groundwatch.monitoring.baseline import DAY, Baseline
from groundwatch.monitoring.bets import Bet, Mark
from groundwatch.monitoring.moments import NO_SCORES, Moments
from groundwatch.monitoring.options import DriftOptions

Event = Literal["drift", "recovered"]

_DROPS = (1.0, 2.0, 4.0)
"""What the bets aim at, in smallest drops."""
_CALM_WEALTH = 30.0
_REVIEW_SCORES = 256
_REVIEW_SECONDS = 3600.0
_RECENT_SCORES = 100
_FALSE_RECOVERIES_PER_MONTH = 0.5


@dataclass(slots=True)
class Detector:
    """Bets on a drop while it watches, and on a recovery while it drifts. Its fields are its whole state.

    Each score only moves the bets. All else happens in a review, every few hundred scores or every hour.
    """

    baseline: Baseline = field(default_factory=Baseline)
    drifting: bool = False
    bets: list[Bet] = field(default_factory=list)
    """Empty until it is armed."""
    line: float = 0.0
    sign: float = 1.0

    n: int = 0
    total: float = 0.0
    squares: float = 0.0
    time: float = 0.0
    review_n: int = 0
    review_time: float = 0.0
    reviewed: Moments = NO_SCORES
    cleared: Moments = NO_SCORES
    """All scores up to the last calm review. Later ones may belong to a change, so nothing learns from them yet."""
    recent: Moments = NO_SCORES

    turned: Moments = NO_SCORES
    """The run of scores that raised the latest event."""
    began_at: float = 0.0
    dropped: Moments = NO_SCORES
    """The cleared scores since the drop began."""

    paces: list[tuple[int, float]] = field(default_factory=list)
    """The count and the time at the start of today and of yesterday."""

    def observe(self, value: float, time: float, options: DriftOptions) -> Event | None:
        n = self.n = self.n + 1
        total = self.total = self.total + value
        self.squares += value * value
        self.time = time
        gain = (self.line - value) * self.sign
        here = (n, total, time)
        winner = None
        for bet in self.bets:
            wealth = bet.wealth * (1.0 + bet.size * gain)
            if wealth <= 1.0:
                bet.wealth = 1.0
                bet.start = here
            else:
                bet.wealth = wealth
                if wealth >= bet.limit:
                    winner = bet
        if winner:
            return self._turn(winner.start, options)
        if n >= self.review_n or time >= self.review_time:
            self._review(options)
        return None

    @property
    def armed(self) -> bool:
        return bool(self.bets)

    @property
    def latest(self) -> Moments:
        """About the last hundred scores."""
        return self.recent.rolled(self._all.minus(self.reviewed), _RECENT_SCORES)

    @property
    def since_drop(self) -> Moments:
        """The scores since the drop began, without those that look like a recovery."""
        return self.dropped.plus(self._all.minus(self.cleared)) if self.calm else self.dropped

    def seconds_to_detect(self, drop: float) -> float | None:
        """At the present traffic; None while it is not watching, or if such a drop would pass."""
        if self.drifting:
            return None
        gap = self.line - (self.baseline.mean - drop)
        needs = [n for bet in self.bets if (n := bet.scores_to_win(gap, self._variance(drop)))]
        return min(needs) / self._scores_a_second(over_at_least=1.0) if needs else None

    @property
    def _all(self) -> Moments:
        return Moments(self.n, self.total, self.squares)

    @property
    def calm(self) -> bool:
        """No bet suspects a change."""
        return all(bet.wealth < _CALM_WEALTH for bet in self.bets)

    def _turn(self, start: Mark, options: DriftOptions) -> Event:
        n, total = self.n - start[0], self.total - start[1]
        run = self.turned = Moments(n, total, total * total / n + n * self.baseline.scores.variance)
        self.drifting = not self.drifting
        if self.drifting:
            self.began_at, self.dropped = start[2], run
        else:
            self.baseline.resume(self.time)
        self.recent = NO_SCORES.rolled(run, _RECENT_SCORES)
        self.cleared = self.reviewed = self._all
        self.bets = []
        self._aim(options)
        return "drift" if self.drifting else "recovered"

    def _review(self, options: DriftOptions) -> None:
        self.recent, self.reviewed = self.latest, self._all
        if not self.paces or self.time - self.paces[-1][1] >= DAY:
            self.paces = [*self.paces[-1:], (self.n - 1, self.time)]
        if self.calm:
            fresh, self.cleared = self.reviewed.minus(self.cleared), self.reviewed
            if self.drifting:
                self.dropped = self.dropped.plus(fresh)
            else:
                self.baseline.learn(fresh, self.time, options.tolerance)
        missing = options.warm_up_scores - int(self.baseline.scores.n)
        step = min(self.n // 8 + 1, _REVIEW_SCORES)
        if self.armed or missing <= 0:
            self._aim(options)
        else:
            step = min(step, missing)
        self.review_n, self.review_time = self.n + step, self.time + _REVIEW_SECONDS

    def _aim(self, options: DriftOptions) -> None:
        self.bets = self.bets or [Bet(start=(self.n, self.total, self.time)) for _ in _DROPS]
        baseline, tolerance = self.baseline, options.tolerance
        error = baseline.scores.error
        variance = self._variance(tolerance)
        # A burst in the first minutes says little about a month.
        a_month = self._scores_a_second(over_at_least=DAY / 4) * 30 * DAY
        if self.drifting:
            # Well above the dropped level, so that an app which stays there does not flap.
            depth = baseline.mean - self.dropped.mean
            gap = min(max(min(depth / 2, depth - tolerance), tolerance / 2), options.smallest_drop) + error
            self.line, self.sign = baseline.mean - gap, -1.0
            for bet, times in zip(self.bets, _DROPS, strict=True):
                bet.aim(gap * times, 1 - self.line, variance, 0.0, a_month / _FALSE_RECOVERIES_PER_MONTH)
            return
        # Until a whole day is in, the baseline may have been learned at the top of a daily cycle.
        doubt = error / 2 if baseline.settled else error / 2 + tolerance / 4
        slack = max(0.0, tolerance - 2 * baseline.swing - error) if baseline.settled else 0.0
        self.line, self.sign = baseline.mean - tolerance - doubt, 1.0
        for bet, times in zip(self.bets, _DROPS, strict=True):
            gap = options.smallest_drop * times - tolerance
            bet.aim(gap, self.line, variance, slack, a_month / options.false_alarms_per_month)

    def _variance(self, drop: float) -> float:
        """Of the scores after a drop, which comes mostly as a few more bad ones."""
        return self.baseline.scores.variance + drop / 2

    def _scores_a_second(self, over_at_least: float) -> float:
        """The higher of the last two days' pace and today's, so that a long silence does not lower it for long."""
        return max((self.n - n) / max(self.time - time, over_at_least) for n, time in self.paces)
