"""The sequential test of one stream of scores against its learned baseline."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from groundwatch.monitoring.baseline import DAY, Baseline
from groundwatch.monitoring.bets import Bet, Mark, terms
from groundwatch.monitoring.moments import NO_SCORES, Moments
from groundwatch.monitoring.options import DriftOptions

Event = Literal["drift", "recovered"]


class Stretch(NamedTuple):
    """Some consecutive scores."""

    began_at: float
    until: float
    n: int
    mean: float


class _Aim(NamedTuple):
    drop: float
    """In smallest drops."""
    sudden: bool = True
    """It is decided within hundreds of scores, in which even a daily cycle barely moves."""
    on_flaws: bool = False


_AIMS = (_Aim(1.0, sudden=False), _Aim(2.0), _Aim(4.8), _Aim(4.4, on_flaws=True))
_SUDDEN_AIMS = sum(aim.sudden for aim in _AIMS)
_RISES = (1.0, 2.0)
"""What the bets on a recovery aim at, in distances from their line to the baseline."""
_TRUST_IN_PRESENT = 0.7
"""The share of the present level's height above the line that a sudden bet counts on as slack."""
_CALM_WEALTH = 30.0
"""Below this, a bet suspects nothing."""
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

    changed: Mark = (0, 0.0, 0.0)
    """Where the change that raised the latest event most likely began."""

    paces: list[tuple[int, float]] = field(default_factory=list)
    """The count and the time at the start of today and of yesterday."""

    def observe(self, value: float, time: float, options: DriftOptions) -> Event | None:
        n = self.n = self.n + 1
        total = self.total = self.total + value
        self.squares += value * value
        self.time = time
        here = (n, total, time)
        winner = None
        for bet in self.bets:
            wealth = bet.wealth * (bet.base - value * (bet.linear + value * bet.curved))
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
    def since_change(self) -> Stretch:
        """From the latest change up to where the next may have begun, so that a recovery does not dilute a drop."""
        (n, total, began_at), (last_n, last_total, until) = self.changed, self.bets[0].start
        return Stretch(began_at, until, last_n - n, (last_total - total) / (last_n - n))

    def seconds_to_detect(self, drop: float) -> float | None:
        """At the present traffic; None while it is not watching, or if such a drop would pass."""
        mean = self.baseline.mean - drop
        if self.drifting or mean < 0:
            return None
        needs = [n for bet in self.bets if (n := bet.scores_to_win(mean, self._variance(drop)))]
        return min(needs) / self._scores_a_second(over_at_least=1.0) if needs else None

    @property
    def _all(self) -> Moments:
        return Moments(self.n, self.total, self.squares)

    def _turn(self, start: Mark, options: DriftOptions) -> Event:
        self.drifting, self.changed = not self.drifting, start
        if not self.drifting:
            self.baseline.resume(self.time)
        n, total = self.n - start[0], self.total - start[1]
        run = Moments(n, total, total * total / n + n * self.baseline.scores.variance)
        self.recent = NO_SCORES.rolled(run, _RECENT_SCORES)
        self.cleared = self.reviewed = self._all
        self.bets = []
        self._aim(options)
        return "drift" if self.drifting else "recovered"

    def _review(self, options: DriftOptions) -> None:
        self.recent, self.reviewed = self.latest, self._all
        if not self.paces or self.time - self.paces[-1][1] >= DAY:
            self.paces = [*self.paces[-1:], (self.n - 1, self.time)]
        if not self.drifting and all(bet.wealth < _CALM_WEALTH for bet in self.bets):
            self.baseline.learn(self.reviewed.minus(self.cleared), self.time, options.tolerance)
            self.cleared = self.reviewed
        missing = options.warm_up_scores - int(self.baseline.scores.n)
        step = min(self.n // 8 + 1, _REVIEW_SCORES)
        if self.armed or missing <= 0:
            self._aim(options)
        else:
            step = min(step, missing)
        self.review_n, self.review_time = self.n + step, self.time + _REVIEW_SECONDS

    def _aim(self, options: DriftOptions) -> None:
        here = (self.n, self.total, self.time)
        self.bets = self.bets or [Bet(here) for _ in range(len(_RISES if self.drifting else _AIMS))]
        # A burst in the first minutes says little about a month.
        a_month = self._scores_a_second(over_at_least=DAY / 4) * 30 * DAY
        if self.drifting:
            self._aim_at_recovery(options, a_month / _FALSE_RECOVERIES_PER_MONTH)
        else:
            self._aim_at_drops(options, a_month / options.false_alarms_per_month)

    def _aim_at_drops(self, options: DriftOptions, scores_per_alarm: float) -> None:
        baseline, tolerance = self.baseline, options.tolerance
        line = baseline.mean - tolerance - baseline.scores.error / 2
        if baseline.settled:
            lasting_slack = max(0.0, tolerance - 2 * baseline.swing - baseline.scores.error)
            # With little traffic the present spans whole days, and so is no mere peak of a daily cycle.
            trust = 1.0 if self._scores_a_second(over_at_least=DAY) * DAY < baseline.present.n else _TRUST_IN_PRESENT
            present_slack = max(lasting_slack, trust * min(tolerance, baseline.present.mean - line))
        else:
            # Until a whole day is in, the baseline may have been learned at the top of a daily cycle.
            line -= tolerance / 2
            lasting_slack = present_slack = 0.0
        for bet, aim in zip(self.bets, _AIMS, strict=True):
            gap = options.smallest_drop * aim.drop - tolerance
            slack, scores = lasting_slack, scores_per_alarm
            if aim.sudden:  # These raise nearly all false alarms, so they share the budget.
                slack, scores = present_slack, scores_per_alarm * _SUDDEN_AIMS
            if aim.on_flaws:
                variance = baseline.scores.variance / baseline.flaw_scale + tolerance / 2
                bet.on_flaws(line, terms(line, gap, variance, slack, scores), baseline.flaw_scale)
            else:
                bet.on_drop(line, terms(line, gap, self._variance(tolerance), slack, scores))

    def _aim_at_recovery(self, options: DriftOptions, scores_per_alarm: float) -> None:
        """The line lies well above the dropped level, so that an app which stays there does not flap."""
        baseline, tolerance = self.baseline, options.tolerance
        depth = baseline.mean - self.since_change.mean
        gap = min(max(min(depth / 2, depth - tolerance), tolerance / 2), 2 * tolerance)
        line = baseline.mean - min(gap + baseline.scores.error, max(gap, depth / 2))
        for bet, times in zip(self.bets, _RISES, strict=True):
            rise = (baseline.mean - line) * times
            bet.on_rise(line, terms(1 - line, rise, self._variance(tolerance), 0.0, scores_per_alarm))

    def _variance(self, drop: float) -> float:
        """Of the scores after a drop, which comes mostly as a few more bad ones."""
        return self.baseline.scores.variance + drop / 2

    def _scores_a_second(self, over_at_least: float) -> float:
        """The higher of the last two days' pace and today's, so that a long silence does not lower it for long."""
        return max((self.n - n) / max(self.time - time, over_at_least) for n, time in self.paces)
