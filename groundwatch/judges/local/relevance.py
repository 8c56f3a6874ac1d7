"""Whether a text bears on a question, and whether it answers it."""

import math
from collections.abc import Callable
from functools import lru_cache
from threading import Lock
from typing import Any, ParamSpec, TypeVar

from groundwatch.judges.local.context import Context
from groundwatch.judges.local.fitted import chance
from groundwatch.judges.local.models import CrossEncoder, Embedder, cosine
from groundwatch.judges.text.words import content_keys

SHORT_TEXT = 50
"""In words. The answering model was trained on single sentences, so of a longer text it reads the best few."""
UNRELATED = -10.8
"""A reranker's logit below which the answering model is not worth its time."""
NO_ANSWER = -7.0
P = ParamSpec("P")
T = TypeVar("T")


def shared(work: Callable[P, T]) -> Callable[P, T]:
    """Remembers recent results, and those still under way: metrics ask for the same thing at the same moment."""
    lock = Lock()

    @lru_cache(maxsize=1024)
    def slot(*arguments: Any) -> tuple[Lock, list[T]]:
        return Lock(), []

    def once(*arguments: P.args, **named: P.kwargs) -> T:
        with lock:
            turn, results = slot(*arguments, *named.items())
        with turn:
            if not results:
                results.append(work(*arguments, **named))
        return results[0]

    return once


class Relevance:
    """The reranker goes by shared words and the embedder by topic. The answering model sees through other wording."""

    def __init__(self, reranker: CrossEncoder, embedder: Embedder, answering: CrossEncoder | None) -> None:
        self._rank = shared(lambda query, text: reranker.logits(query, text)[-1])
        self.embed = shared(embedder.embed)
        self._answering = shared(answering.logits) if answering else None
        self.suffix = "" if answering else "_unaided"
        """Of the names of the coefficients that go with these models."""

    def closeness(self, query: str, chunk: str) -> float:
        return chance("closeness", self.closeness_features(query, chunk))

    def holds_answer(self, query: str, chunk: str) -> float:
        return chance(f"chunk{self.suffix}", self.chunk_features(query, chunk))

    def answers(self, question: str, answer: str) -> float:
        return chance(f"answer{self.suffix}", self.answer_features(question, answer))

    def closeness_features(self, query: str, text: str) -> dict[str, float]:
        return {"rank": self._rank(query, text) / 5, "cosine": 3 * cosine(self.embed(query), self.embed(text))}

    def chunk_features(self, query: str, chunk: str) -> dict[str, float]:
        rank = self._rank(query, chunk)
        if not self._answering:
            return {"rank": rank / 5}
        answering = self._answering_logit(query, chunk) if rank > UNRELATED else NO_ANSWER
        asked = set(content_keys(query))
        return {
            "high_rank": max(0.0, rank - 5) / 2,
            "answering": answering / 5,
            "high_answering": max(0.0, answering - 4),
            # Both models are flattered by a look-alike that has the query's words and not its answer.
            "other_words": -len(asked.intersection(content_keys(chunk))) / max(1, len(asked)),
            # A short chunk has few places for a chance match.
            "brevity": math.log(60 / min(60, max(15, len(chunk.split())))),
        }

    def answer_features(self, question: str, answer: str) -> dict[str, float]:
        aid = {"answering": self._answering_logit(question, answer) / 5} if self._answering else {}
        return self.closeness_features(question, answer) | aid

    def _answering_logit(self, question: str, text: str) -> float:
        assert self._answering
        if len(text.split()) > SHORT_TEXT and (context := Context([text])).passages:
            text = context.premise(context.evidence(content_keys(question), []))
        return self._answering(question, text)[-1]
