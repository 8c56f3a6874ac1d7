"""Statistics of paired differences. If nothing changed, each difference is as likely to have either sign."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

_DRAWS = 8000
_DRAWS_AT_ONCE = 500
_ROUNDING = 1e-9


def _sums_of_random_halves(columns: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each draw, each column's sum over the cases that a coin picked. Seeded, so one input has one verdict."""
    random = np.random.default_rng(0)
    coins = (random.random((_DRAWS_AT_ONCE, len(columns))) < 0.5 for _ in range(_DRAWS // _DRAWS_AT_ONCE))
    return np.concatenate([picked @ columns for picked in coins])


def paired_interval(differences: Sequence[float]) -> tuple[float, float]:
    """The shifts that the sign-flip test does not reject at 5%: the middle 95% of the means of random halves."""
    sums, sizes = _sums_of_random_halves(np.column_stack([differences, np.ones(len(differences))])).T
    means = sums / np.maximum(sizes, 1)
    # An empty half rules nothing out, so under six cases the interval is the whole range.
    low = np.quantile(np.where(sizes, means, -1), 0.025, method="lower")
    high = np.quantile(np.where(sizes, means, 1), 0.975, method="higher")
    return round(float(low), 9) + 0.0, round(float(high), 9) + 0.0


def adjusted_p_values(differences: Mapping[str, Sequence[float]]) -> dict[str, float]:
    """Two-sided sign-flip tests, one difference for each case in every metric (0 where it has no pair).

    Westfall and Young's step-down correction holds the chance of any false alarm at the chosen level. All metrics
    share the flips, so those that move together, or not at all, cost the others no power.
    """
    if not differences:
        return {}
    columns = np.column_stack(list(differences.values())).astype(float)
    columns /= np.maximum(np.linalg.norm(columns, axis=0), _ROUNDING)
    observed = columns.sum(axis=0)
    flipped = np.abs(observed - 2 * _sums_of_random_halves(columns))
    strongest_first = np.argsort(-np.abs(observed))
    names, p_values, p = list(differences), {}, 0.0
    for step, place in enumerate(strongest_first):
        as_extreme = flipped[:, strongest_first[step:]].max(axis=1) >= abs(observed[place]) - _ROUNDING
        p = p_values[names[place]] = max(p, (int(as_extreme.sum()) + 1) / (_DRAWS + 1))
    return p_values
