"""A betting CUSUM: evidence that the mean of scores in 0..1 lies below a line, whatever their distribution.

Each score multiplies a bet's wealth by 1 + size × (line − score), and wealth never falls below 1. While the mean is at
or above the line the game is at best fair, so great wealth is rare; below it, wealth grows exponentially.
"""

from dataclasses import dataclass
from math import exp, log

Mark = tuple[int, float, float]
"""A place in a stream: how many scores there had been, their total, and the time."""

_LARGEST_SIZE = 6.0
"""Real scores are not quite independent, so even in a flawless app no handful of them may decide."""
_MOST_AT_STAKE = 0.9
_MOST_RELIEF = 1.5
_RUNS_PER_NAT = 1.0
"""How many runs a fair bet starts, in the scores that it needs to gain one nat when it is right."""


@dataclass(slots=True)
class Bet:
    size: float = 0.0
    limit: float = 1.0
    wealth: float = 1.0
    start: Mark = (0, 0.0, 0.0)
    """Where its present run began, which is the likeliest place of a change."""

    def aim(self, gap: float, line: float, variance: float, slack: float, scores_per_alarm: float) -> None:
        """Suit the size to a mean `gap` below the line, and the limit to one false alarm in so many scores.

        `slack` is how far above the line the mean is known to stay. It makes the game unfair, which lowers the limit.
        """
        self.size = min(gap / variance, _LARGEST_SIZE, _MOST_AT_STAKE / max(1 - line, 1e-9))
        runs = scores_per_alarm * _RUNS_PER_NAT * min(self.size * gap / 2, 0.15)
        relief = min(1 + 2 * slack / (self.size * variance), _MOST_RELIEF)
        self.limit = exp(log(max(runs, 100)) / relief)

    def scores_to_win(self, gap: float, variance: float) -> float | None:
        """About how many scores it needs if their mean is `gap` below the line; None if it would never win."""
        growth = self.size * gap - self.size**2 * variance / (2 + self.size * gap)
        return log(self.limit) / growth if growth > 0 else None
