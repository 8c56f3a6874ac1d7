"""Tells whether the queries have moved away from the baseline's in embedding space."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from math import dist, sqrt

from groundwatch.monitoring.records import Observation

_FEWEST = 8
_MOST_COMPARED = 150
_USUALLY_NEW = 0.15
_LEAST_DISTANCE = 0.3
"""Between unit vectors. Anything nearer is the same question in other words."""
_SURE = 3.5


@dataclass(frozen=True)
class Novelty:
    new: list[Observation]
    """Furthest first."""
    familiar: list[Observation]
    usual_share: float
    moved: bool

    @property
    def share(self) -> float:
        return len(self.new) / (len(self.new) + len(self.familiar))


def measure_novelty(before: Sequence[Observation], after: Sequence[Observation]) -> Novelty | None:
    """A query is new if it lies further from every earlier one than those mostly lay from each other."""
    size = next((len(one.query_vector) for one in reversed(after) if one.query_vector), 0)
    known = [vector for _, vector in _embedded(before, size)]
    later = _embedded(after, size)
    if min(len(known), len(later)) < _FEWEST:
        return None
    apart = sorted(_nearest(vector, known[:i] + known[i + 1 :]) for i, vector in enumerate(known))
    far = max(apart[int(len(apart) * (1 - _USUALLY_NEW))], _LEAST_DISTANCE)
    ranked = sorted(((_nearest(vector, known), one) for one, vector in later), key=lambda pair: -pair[0])
    new = [one for distance, one in ranked if distance > far]
    usual = sum(distance > far for distance in apart)
    pooled = (usual + len(new) + 1) / (len(known) + len(later) + 2)
    error = sqrt(pooled * (1 - pooled) * (1 / len(known) + 1 / len(later)))
    moved = len(new) / len(later) - usual / len(known) > _SURE * error
    return Novelty(new, [one for _, one in ranked[len(new) :]], usual / len(known), moved)


def _embedded(observations: Sequence[Observation], size: int) -> list[tuple[Observation, tuple[float, ...]]]:
    """Vectors of another size come from another model, and cannot be compared."""
    pairs = [(one, tuple(one.query_vector)) for one in observations if one.query_vector]
    return [(one, vector) for one, vector in pairs if len(vector) == size][-_MOST_COMPARED:]


def _nearest(vector: tuple[float, ...], others: list[tuple[float, ...]]) -> float:
    return min(map(dist, repeat(vector), others))
