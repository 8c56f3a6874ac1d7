"""What monitoring tells the store, the gauges, the pages and the webhooks."""

from typing import Literal

from groundwatch.records import Record

Cause = Literal["retriever", "generator", "traffic", "unknown"]
Severity = Literal["page", "warn"]


class Reading(Record):
    """Where one app's detector for one metric stands."""

    metric: str
    judge: str
    state: Literal["learning", "watching", "drifting"]
    """`learning` is blind: it cannot alarm yet."""
    scores: int
    scores_to_arm: int
    baseline: float | None = None
    tolerance: float = 0.0
    """How far below the baseline the mean may sit without counting as drift."""
    current: float | None = None
    seconds_to_detect: float | None = None
    """How long a drop of 0.10 would take to see at the app's traffic."""
    severity: Severity = "warn"
    """What drift in this metric does."""
    floor: float | None = None
    below_floor: bool = False
    """The recent mean is under the fixed floor. This is an alert of its own, and no drift."""
    failing: bool = False
    """A bug keeps the app's detectors from taking scores, so they are blind, and all else here is as it last stood."""


class Observation(Record):
    """What a diagnosis needs to know of one evaluation. It holds no trace text."""

    id: str
    time: float
    version: str | None = None
    model: str | None = None
    attributes: dict[str, str] = {}
    values: dict[str, float]
    """The scores that have a value, by metric."""
    judges: dict[str, str] = {}
    """The judge identity behind each value."""
    query_vector: list[float] | None = None


class Shift(Record):
    """One metric's move, from what to what."""

    metric: str
    baseline: float
    current: float
    samples: int


class Slice(Record):
    """The part of the traffic that carries a drop."""

    dimension: str
    value: str
    share: float
    mean: float
    mean_of_rest: float | None


class Diagnosis(Record):
    cause: Cause
    explanation: str
    """The cause with its figures, or why it cannot be told. It holds no trace text."""
    advice: str = ""
    figures: list[Shift] = []
    slice: Slice | None = None
    worst_ids: list[str] = []
    new_query_ids: list[str] = []
    """For `traffic`: evaluations whose queries lie furthest from the baseline's."""


class Incident(Record):
    """An app's drift from its baseline, in one or more metrics, until it recovers or is accepted."""

    id: str
    app: str
    status: Literal["open", "recovered", "accepted"]
    severity: Severity
    began_at: float
    """When the drop most likely began, which is before it was detected."""
    detected_at: float
    ended_at: float | None = None
    shifts: list[Shift]
    diagnosis: Diagnosis | None = None
