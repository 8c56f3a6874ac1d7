"""The local judge: it hands each question to small models, on threads of its own."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from groundwatch.errors import NotApplicable, SettingsError
from groundwatch.judges.local.answers import rate_answer
from groundwatch.judges.local.context import Context
from groundwatch.judges.local.entailment import Entailment
from groundwatch.judges.local.models import CrossEncoder, Embedder, Model, prepare
from groundwatch.judges.local.options import LocalOptions
from groundwatch.judges.local.relevance import Relevance
from groundwatch.judges.local.support import ClaimChecker
from groundwatch.judges.protocol import AnswerRating, ClaimReport, Meter, Ruling
from groundwatch.judges.text.claims import declines, split_claims
from groundwatch.judges.text.languages import ENGLISH, are_in_different_languages, language_of
from groundwatch.records import ChunkVerdict, ClaimVerdict, Interaction

VERSION = 3
"""Part of the identity. Raise it with any change of rules or weights that moves scores, so that baselines restart."""
T = TypeVar("T")


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class LocalJudge:
    def __init__(self, options: LocalOptions, model: str | None = None) -> None:
        names = options.models
        self._options = options
        self._entailment = Entailment(model or names.entailment, options.device, options.cache)
        self._reranker = CrossEncoder(names.reranker, options.device, options.cache)
        self._embedder = Embedder(names.embedding, options.device, options.cache)
        self._answering = CrossEncoder(names.answering, options.device, options.cache) if names.answering else None
        self._rankers = [self._reranker, *filter(None, [self._answering])]
        self._models = [self._entailment, self._embedder, *self._rankers]
        self._relevance = Relevance(self._reranker, self._embedder, self._answering)
        self._threads = ThreadPoolExecutor(options.threads or min(8, _usable_cores()), "local-judge")

    @property
    def identity(self) -> str:
        return f"local/{VERSION}:" + "+".join(Path(model.name).name for model in self._models)

    async def start(self) -> None:
        await self._off_loop(self._prepare)

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def check_claims(self, text: str, interaction: Interaction, meter: Meter) -> ClaimReport:
        return await self._off_loop(lambda: self._check_claims(text, interaction))

    async def rate_answer(self, interaction: Interaction, meter: Meter) -> AnswerRating:
        def rate() -> AnswerRating:
            self._must_read(self._reranker, interaction.query, interaction.answer)
            return rate_answer(interaction, self._relevance)

        return await self._off_loop(rate)

    async def rule_on_chunks(self, interaction: Interaction, meter: Meter) -> list[ChunkVerdict]:
        beliefs = await self._rate_chunks(self._relevance.holds_answer, interaction)
        return [
            ChunkVerdict(
                chunk=index,
                relevant=belief >= self._options.relevant_from,
                reason=f"The belief that it answers the query is {belief:.2f}.",
            )
            for index, belief in enumerate(beliefs)
        ]

    async def measure_chunks(self, interaction: Interaction, meter: Meter) -> list[ChunkVerdict]:
        values = await self._rate_chunks(self._relevance.closeness, interaction)
        return [ChunkVerdict(chunk=index, similarity=round(value, 4)) for index, value in enumerate(values)]

    async def detect_refusal(self, interaction: Interaction, meter: Meter) -> Ruling:
        holds = await self._off_loop(lambda: declines(interaction.answer))
        return Ruling(holds=holds, reason=f"The answer {'declines' if holds else 'does not decline'} to answer.")

    async def apply_rubric(self, rubric: str, fields: list[str], interaction: Interaction, meter: Meter) -> Ruling:
        raise NotApplicable("The local judge cannot follow a rubric. Use --judge openai.")

    async def embed_query(self, interaction: Interaction, meter: Meter) -> list[float]:
        return await self._off_loop(lambda: self._relevance.embed(interaction.query))

    async def _off_loop(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    async def _rate_chunks(self, rate: Callable[[str, str], float], interaction: Interaction) -> list[float]:
        query, texts = interaction.query, [chunk.text for chunk in interaction.chunks]

        def rate_all() -> list[float]:
            self._must_read(self._reranker, query, " ".join(texts))
            return [rate(query, text) if text.strip() else 0.0 for text in texts]

        return await self._off_loop(rate_all)

    def _prepare(self) -> None:
        prepare(*self._models)
        self._entailment.label_indexes()
        for model in self._rankers:
            if len(model.card.labels) != 1:
                raise SettingsError(f"The model {model.name!r} cannot rank texts: it must give one score for a pair.")

    def _must_read(self, model: Model, *texts: str) -> None:
        for language in map(language_of, texts) if self._options.check_language else ():
            if language != ENGLISH and not model.is_multilingual:
                raise NotApplicable(
                    f"The text is in {language}, which {Path(model.name).name} cannot read. "
                    'Set judge.local.preset = "multilingual", or use --judge openai.'
                )

    def _check_claims(self, text: str, interaction: Interaction) -> ClaimReport:
        claims = [] if declines(text) else split_claims(text)
        if not claims:
            return ClaimReport(claims=[])
        chunks = [chunk.text for chunk in interaction.chunks]
        context = Context(chunks)
        if not context.passages:
            unfounded = [
                ClaimVerdict(text=claim.text, place=claim.place, supported=False, reason="No text was retrieved.")
                for claim in claims
            ]
            return ClaimReport(claims=unfounded, probability=0.0)
        joined = " ".join(chunks)
        self._must_read(self._entailment, text, joined)
        across_languages = are_in_different_languages(text, joined)
        checker = ClaimChecker(interaction.query, context, self._entailment, self._embedder, across_languages)
        return checker.report(claims)
