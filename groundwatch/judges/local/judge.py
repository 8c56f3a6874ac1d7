"""The local judge: it hands each question to small models, on threads of its own."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from groundwatch.errors import NotApplicable, SettingsError
from groundwatch.judges.local.answers import rate_answer
from groundwatch.judges.local.context import Context
from groundwatch.judges.local.entailment import Entailment
from groundwatch.judges.local.fitted import chance
from groundwatch.judges.local.models import CrossEncoder, Embedder, Model, prepare
from groundwatch.judges.local.options import LocalOptions
from groundwatch.judges.local.support import ClaimChecker, answer_features
from groundwatch.judges.protocol import AnswerRating, ClaimReport, Meter, Ruling
from groundwatch.judges.text.claims import declines, split_claims
from groundwatch.judges.text.languages import ENGLISH, language_of
from groundwatch.records import ChunkVerdict, ClaimVerdict, Interaction

VERSION = 1
"""Part of the identity. Raise it with any change of rules or weights that moves scores, so that baselines restart."""
T = TypeVar("T")


class LocalJudge:
    def __init__(self, options: LocalOptions, model: str | None = None) -> None:
        names = options.models
        self._options = options
        self._entailment = Entailment(model or names.entailment, options.device, options.cache)
        self._reranker = CrossEncoder(names.reranker, options.device, options.cache)
        self._embedder = Embedder(names.embedding, options.device, options.cache)
        self._threads = ThreadPoolExecutor(options.threads or min(8, os.cpu_count() or 1), "local-judge")
        # Two metrics ask about the same chunks at the same time, so they share the work while it is under way.
        self._rating = lru_cache(maxsize=1024)(lambda query, text: self._threads.submit(self._rate_chunk, query, text))

    @property
    def identity(self) -> str:
        models = (self._entailment, self._reranker, self._embedder)
        return f"local/{VERSION}:" + "+".join(Path(model.name).name for model in models)

    async def start(self) -> None:
        await self._off_loop(self._prepare)

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def check_claims(self, text: str, interaction: Interaction, meter: Meter) -> ClaimReport:
        return await self._off_loop(lambda: self._check_claims(text, interaction))

    async def rate_answer(self, interaction: Interaction, meter: Meter) -> AnswerRating:
        def rate() -> AnswerRating:
            self._must_read(self._reranker, interaction.query, interaction.answer)
            return rate_answer(interaction, self._reranker, self._embedder)

        return await self._off_loop(rate)

    async def rule_on_chunks(self, interaction: Interaction, meter: Meter) -> list[ChunkVerdict]:
        verdicts = await self.measure_chunks(interaction, meter)
        return [verdict.model_copy(update={"relevant": (verdict.similarity or 0) >= 0.5}) for verdict in verdicts]

    async def measure_chunks(self, interaction: Interaction, meter: Meter) -> list[ChunkVerdict]:
        query, texts = interaction.query, [chunk.text for chunk in interaction.chunks]
        await self._off_loop(lambda: self._must_read(self._reranker, query, " ".join(texts)))
        ratings = [asyncio.wrap_future(self._rating(query, text)) for text in texts]
        similarities = await asyncio.shield(asyncio.gather(*ratings))
        return [ChunkVerdict(chunk=index, similarity=value) for index, value in enumerate(similarities)]

    async def detect_refusal(self, interaction: Interaction, meter: Meter) -> Ruling:
        holds = await self._off_loop(lambda: declines(interaction.answer))
        return Ruling(holds=holds, reason=f"The answer {'declines' if holds else 'does not decline'} to answer.")

    async def apply_rubric(self, rubric: str, fields: list[str], interaction: Interaction, meter: Meter) -> Ruling:
        raise NotApplicable("The local judge cannot follow a rubric. Use --judge openai.")

    async def embed_query(self, interaction: Interaction, meter: Meter) -> list[float]:
        return await self._off_loop(lambda: self._embedder.embed(interaction.query))

    async def _off_loop(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    def _prepare(self) -> None:
        prepare(self._entailment, self._reranker, self._embedder)
        self._entailment.label_indexes()
        if len(self._reranker.card.labels) != 1:
            raise SettingsError(f"The model {self._reranker.name!r} is no reranker: it must give one score a pair.")

    def _must_read(self, model: Model, *texts: str) -> None:
        for language in map(language_of, texts) if self._options.check_language else ():
            if language != ENGLISH and not model.is_multilingual:
                raise NotApplicable(
                    f"The text is in {language}, which {Path(model.name).name} cannot read. "
                    'Set judge.local.preset = "multilingual", or use --judge openai.'
                )

    def _rate_chunk(self, query: str, text: str) -> float:
        return round(chance("relevant", {"logit": self._reranker.logits(query, text)[-1]}), 4) if text.strip() else 0.0

    def _check_claims(self, text: str, interaction: Interaction) -> ClaimReport:
        claims = [] if declines(text) else split_claims(text)
        if not claims:
            return ClaimReport(claims=[])
        chunks = [chunk.text for chunk in interaction.chunks]
        context = Context(chunks)
        if not context.passages:
            if chunks:
                raise NotApplicable("The chunks hold no text. Record each document's text on the retrieval span.")
            unfounded = [
                ClaimVerdict(text=claim.text, place=claim.place, supported=False, reason="Nothing was retrieved.")
                for claim in claims
            ]
            return ClaimReport(claims=unfounded, probability=0.0)
        self._must_read(self._entailment, text, " ".join(chunks))
        checker = ClaimChecker(interaction.query, context, self._entailment, self._embedder)
        verdicts = [checker.check(claim, alone=len(claims) == 1) for claim in claims]
        beliefs = [verdict.probability or 0.0 for verdict in verdicts]
        return ClaimReport(claims=verdicts, probability=round(chance("grounded", answer_features(beliefs)), 4))
