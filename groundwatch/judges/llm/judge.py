"""The judge that asks an OpenAI-compatible endpoint."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from statistics import fmean
from typing import TypeVar

from groundwatch.errors import NotApplicable, UnusableVerdict
from groundwatch.judges.llm import prompts
from groundwatch.judges.llm.chat import MOST_PARTS, TOO_MANY_PARTS, Chat, Hearing
from groundwatch.judges.llm.claims import ClaimChecker, with_evidence
from groundwatch.judges.llm.endpoint import Endpoint, check_key
from groundwatch.judges.llm.rulings import Asker, fields_of
from groundwatch.judges.llm.similarity import Similarity
from groundwatch.judges.llm.splitting import Passage, count_tokens, passages_of
from groundwatch.judges.llm.transport import Transport
from groundwatch.judges.llm.verdicts import Grade, Holding, Relevance
from groundwatch.judges.options import JudgeOptions
from groundwatch.judges.protocol import AnswerRating, ClaimReport, Meter, Ruling
from groundwatch.judges.text.claims import declines, split_claims
from groundwatch.records import ChunkVerdict, ClaimVerdict, GeneratedQuestion, Interaction

T = TypeVar("T")

LONGEST_BARE_REFUSAL = 200
"""Characters. An answer this short that only declines needs no call."""
LONGEST_INLINE_TEXT = 5_000


class LlmJudge:
    def __init__(self, options: JudgeOptions, redis_url: str | None = None) -> None:
        self._options = options.openai
        self._transport = Transport(Endpoint.of(options.openai), options.openai.timeout_seconds)
        self._chat = Chat(self._transport, options, redis_url)
        self._similarity = Similarity(self._transport, options, redis_url)
        self._starting = asyncio.Lock()
        self._loaded = self._started = False

    @property
    def identity(self) -> str:
        models = "+".join([self._chat.route.named_model, *self._similarity.models])
        questions = "" if self._options.questions == 3 else f" questions={self._options.questions}"
        return f"openai/{prompts.PROMPT_VERSION} {models}{questions}"

    async def start(self) -> None:
        await self._start(Meter("", "start"))

    async def close(self) -> None:
        await self._chat.route.close()
        await self._similarity.close()
        await self._transport.close()

    async def check_claims(self, text: str, interaction: Interaction, meter: Meter) -> ClaimReport:
        await self._start(meter)
        if not interaction.chunks:
            return ClaimReport(claims=await _reading(text, partial(_all_unsupported, text)))
        passages = _passages(interaction)
        if len(text) <= LONGEST_BARE_REFUSAL and declines(text) and not split_claims(text):
            return ClaimReport(claims=[])
        hearing = self._hearing(meter, text, *(passage.text for passage in passages))
        judged = await ClaimChecker(hearing).check(interaction.query, text, passages)
        return ClaimReport(claims=await _reading(text, partial(with_evidence, judged, text, interaction.chunks)))

    async def rate_answer(self, interaction: Interaction, meter: Meter) -> AnswerRating:
        await self._start(meter)
        asker = Asker(self._hearing(meter, interaction.query, interaction.answer))
        if not self._similarity.available:
            fields = fields_of(interaction, ["query", "answer"])
            grades = await asker.about_fields(fields, prompts.grade, Grade.model_validate)
            relevance = fmean(prompts.GRADES[part.grade] for part in grades)
            return AnswerRating(relevance=relevance, reason=grades[0].reason)
        await self._similarity.confirm(meter)  # Questions that cannot be compared would be paid for in vain.
        parts = await asker.for_questions(interaction.answer)
        texts = [question for part in parts for question in part.questions]
        similarities = await self._similarity.to_query(interaction.query, texts, meter) if texts else []
        return AnswerRating(
            reason=parts[0].reason,
            evasive=all(part.evasive for part in parts),
            questions=[GeneratedQuestion(text=t, similarity=s) for t, s in zip(texts, similarities, strict=True)],
        )

    async def rule_on_chunks(self, interaction: Interaction, meter: Meter) -> list[ChunkVerdict]:
        await self._start(meter)
        passages = _passages(interaction)
        asker = Asker(self._hearing(meter, interaction.query, *(passage.text for passage in passages)))
        best: dict[int, Relevance] = defaultdict(lambda: Relevance(relevant=False, reason="The chunk is empty."))
        for index, verdict in await asker.about_chunks(interaction.query, passages):
            if not best[index].relevant:
                best[index] = verdict
        return [ChunkVerdict(chunk=index, **dict(best[index])) for index in range(len(interaction.chunks))]

    async def measure_chunks(self, interaction: Interaction, meter: Meter) -> list[ChunkVerdict]:
        await self._start(meter)
        passages = _passages(interaction)
        values = await self._similarity.to_query(interaction.query, [passage.text for passage in passages], meter)
        by_chunk = {passage.chunk: value for passage, value in zip(passages, values, strict=True)}
        return [ChunkVerdict(chunk=i, similarity=by_chunk.get(i, 0.0)) for i in range(len(interaction.chunks))]

    async def detect_refusal(self, interaction: Interaction, meter: Meter) -> Ruling:
        await self._start(meter)  # The score carries the identity, which only the provider can give.
        if await _reading(interaction.answer, partial(declines, interaction.answer)):
            return Ruling(holds=True, reason="The answer declines to answer.")
        return Ruling(holds=False, reason="The answer does not decline.")

    async def apply_rubric(self, rubric: str, fields: list[str], interaction: Interaction, meter: Meter) -> Ruling:
        await self._start(meter)
        shown = fields_of(interaction, list(dict.fromkeys(fields)))
        asker = Asker(self._hearing(meter, *(text for _, text in shown)))
        parts = await asker.about_fields(shown, partial(prompts.rubric, rubric), Holding.model_validate)
        worst = min(parts, key=lambda part: part.holds)
        note = f" (Judged in {len(parts)} parts, in each of which it must hold.)" if len(parts) > 1 else ""
        return Ruling(holds=worst.holds, reason=worst.reason + note)

    async def embed_query(self, interaction: Interaction, meter: Meter) -> list[float]:
        await self._start(meter)
        if not interaction.query.strip():
            raise NotApplicable("There is no query.")
        return await self._similarity.query_vector(interaction.query, meter)

    async def _start(self, meter: Meter) -> None:
        if self._started:
            return
        async with self._starting:
            if not self._loaded:
                check_key(self._transport.endpoint, self._options)
                await self._similarity.load()
                self._loaded = True
            if not self._started:
                await self._chat.route.confirm(meter)
                await self._similarity.find_route(meter)
                self._started = True

    def _hearing(self, meter: Meter, *texts: str) -> Hearing:
        if sum(map(count_tokens, texts)) > MOST_PARTS * self._options.prompt_budget / 2:
            raise UnusableVerdict(TOO_MANY_PARTS)
        return Hearing(self._chat, meter)


def _passages(interaction: Interaction) -> list[Passage]:
    if passages := passages_of(interaction.chunks):
        return passages
    raise NotApplicable("The chunks have no text. Record each document's text on the retrieval span.")


def _all_unsupported(text: str) -> list[ClaimVerdict]:
    reason = "Nothing was retrieved."
    return [ClaimVerdict(text=c.text, place=c.place, supported=False, reason=reason) for c in split_claims(text)]


async def _reading(text: str, read: Callable[[], T]) -> T:
    """Reading a long text would hold up every other call on the loop."""
    return read() if len(text) <= LONGEST_INLINE_TEXT else await asyncio.to_thread(read)
