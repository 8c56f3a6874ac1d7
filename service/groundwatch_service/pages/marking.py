"""Cuts an answer and its chunks into pieces, so that a template can mark claims and passages in them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise

from groundwatch.records import ChunkVerdict, ClaimVerdict, Score


@dataclass(frozen=True)
class Claim:
    key: str
    """Its anchor in the page."""
    number: int
    verdict: ClaimVerdict


@dataclass(frozen=True)
class Piece:
    text: str
    within: list[Claim]
    ending: list[Claim]
    """Those of `within` that end with this piece."""


def claims_of(scores: Mapping[str, Score], prefix: str, *metrics: str) -> list[Claim]:
    """The claims of the first of `metrics` that has any."""
    verdicts = next(filter(None, (scores[name].evidence.claims for name in metrics if name in scores)), [])
    return [Claim(f"{prefix}-{number}", number, verdict) for number, verdict in enumerate(verdicts, 1)]


def answer_pieces(text: str, claims: Iterable[Claim]) -> list[Piece]:
    return _cut(text, [(claim.verdict.place, claim) for claim in claims])


def chunk_pieces(text: str, claims: Iterable[Claim]) -> list[Piece]:
    return _cut(text, [(claim.verdict.passage, claim) for claim in claims])


def chunk_verdicts(scores: Mapping[str, Score]) -> dict[int, ChunkVerdict]:
    """What all the metrics together say of each chunk."""
    merged: dict[int, ChunkVerdict] = {}
    for score in scores.values():
        for verdict in score.evidence.chunks or ():
            known = merged.get(verdict.chunk, verdict)
            merged[verdict.chunk] = known.model_copy(update=verdict.model_dump(exclude_none=True))
    return merged


def _cut(text: str, places: list[tuple[tuple[int, int] | None, Claim]]) -> list[Piece]:
    """Places may overlap, as when a sentence holds two claims, or reach past the text."""
    spans = [(max(0, place[0]), min(len(text), place[1]), claim) for place, claim in places if place]
    spans = [(start, end, claim) for start, end, claim in spans if start < end]
    edges = sorted({0, len(text), *(edge for start, end, _ in spans for edge in (start, end))})
    return [
        Piece(
            text[left:right],
            within=[claim for start, end, claim in spans if start <= left < end],
            ending=[claim for _, end, claim in spans if end == right],
        )
        for left, right in pairwise(edges)
    ]
