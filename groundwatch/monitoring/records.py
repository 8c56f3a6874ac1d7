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
