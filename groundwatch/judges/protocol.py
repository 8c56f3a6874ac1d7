"""What a metric may ask of a judge."""

from dataclasses import dataclass, field
from typing import Protocol

from groundwatch.records import ChunkVerdict, ClaimVerdict, GeneratedQuestion, Interaction, Record, Usage


@dataclass
class Meter:
    """Says whom a call is for, and adds up what it cost, failed attempts included."""

    app: str
    metric: str
    background: bool = False
    """Goes behind live traffic in the limiter."""
    usage: Usage = field(default_factory=Usage)


class ClaimReport(Record):
    claims: list[ClaimVerdict]
    probability: float | None = None
    """The judge's belief that every claim is supported, if it has one."""


class AnswerRating(Record):
    """Either generated questions, or a relevance that the judge reached its own way."""

    reason: str
    evasive: bool = False
    questions: list[GeneratedQuestion] = []
    relevance: float | None = None


class Ruling(Record):
    """A yes or no, with its reason."""

    holds: bool
    reason: str


class Judge(Protocol):
    """Gives verdicts; metrics own the arithmetic.

    Methods may run many at once on one event loop and must not block it. Each may raise `NotApplicable`,
    `UnusableVerdict` or `JudgeUnavailable`.
    """

    @property
    def identity(self) -> str:
        """The prompt version and the models. Scores of different identities are never compared."""

    async def start(self) -> None:
        """Load the models or try the key, so that a wrong setting is reported before any work."""

    async def close(self) -> None: ...

    async def check_claims(self, text: str, interaction: Interaction, meter: Meter) -> ClaimReport:
        """Split `text` into atomic claims and check each against the chunks, of which there may be none."""

    async def rate_answer(self, interaction: Interaction, meter: Meter) -> AnswerRating: ...

    async def rule_on_chunks(self, interaction: Interaction, meter: Meter) -> list[ChunkVerdict]:
        """One verdict with `relevant` for each chunk, in rank order."""

    async def measure_chunks(self, interaction: Interaction, meter: Meter) -> list[ChunkVerdict]:
        """One verdict with `similarity` in 0..1 for each chunk, in rank order, at no chat call."""

    async def detect_refusal(self, interaction: Interaction, meter: Meter) -> Ruling:
        """Whether the answer declines to answer."""

    async def apply_rubric(self, rubric: str, fields: list[str], interaction: Interaction, meter: Meter) -> Ruling:
        """Whether the interaction meets a user's rubric, going only by the named fields."""

    async def embed_query(self, interaction: Interaction, meter: Meter) -> list[float]: ...
