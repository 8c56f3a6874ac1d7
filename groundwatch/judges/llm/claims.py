"""Has the judge list a text's claims and check them: in one call, unless the input is too long for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from groundwatch.judges.llm import prompts
from groundwatch.judges.llm.chat import Hearing
from groundwatch.judges.llm.faults import ReplyCutOff, TooLong
from groundwatch.judges.llm.quotes import find_quote, place_claims
from groundwatch.judges.llm.replies import Unreadable
from groundwatch.judges.llm.splitting import Passage, count_tokens, halve_passages, halve_text, in_turn, size_of
from groundwatch.judges.llm.verdicts import Claim, Claims, Support, one_each
from groundwatch.judges.text.claims import statements
from groundwatch.judges.text.sentences import split_sentences
from groundwatch.records import Chunk, ClaimVerdict

LONGEST_TEXT = 1_500
"""Tokens. The claims of a longer text would not fit in a reply, nor arrive in time."""
MANY_SENTENCES = 12
"""A model that skips claims in more than this many is given fewer at a time."""
MOST_ENTRIES = 40
"""In one schema; providers bound the number of its properties."""


@dataclass(frozen=True)
class ClaimChecker:
    hearing: Hearing

    async def check(self, query: str, text: str, passages: Sequence[Passage]) -> list[Claim]:
        try:
            if count_tokens(text) > LONGEST_TEXT:
                raise ReplyCutOff("The text has too many claims for one reply.")
            return await self.hearing.ask(prompts.claims(query, text, passages), partial(_all_claims, text))
        except TooLong as error:
            text_size, chunks_size = count_tokens(text), size_of(passages)
            if not isinstance(error, ReplyCutOff):
                if count_tokens(query) > max(text_size, chunks_size):  # It is not judged here, and only helps.
                    return await self.check("", text, passages)
                if chunks_size > text_size and (groups := halve_passages(passages)):
                    return await self._second_look(await self.check(query, text, groups[0]), groups[1])
            if not (halves := halve_text(text)):
                raise
        return await in_turn(self.check(query, half, passages) for half in halves)

    async def _second_look(self, claims: list[Claim], passages: Sequence[Passage]) -> list[Claim]:
        """A claim is supported if any group of chunks supports it."""
        doubted = [claim for claim in claims if not claim.supported]
        verdicts = iter(await self._verify(doubted, passages) if doubted else [])
        return [claim if claim.supported else next(verdicts) for claim in claims]

    async def _verify(self, claims: list[Claim], passages: Sequence[Passage]) -> list[Claim]:
        texts = [claim.claim for claim in claims]
        try:
            if len(claims) > MOST_ENTRIES:
                raise ReplyCutOff("There are too many claims for one reply.")
            read = partial(one_each, prompts.claim_names(len(texts)), Support)
            verdicts = await self.hearing.ask(prompts.verify(texts, passages), read)
        except TooLong as error:
            claims_size = sum(count_tokens(text) + 30 for text in texts)
            if len(claims) > 1 and (isinstance(error, ReplyCutOff) or claims_size > size_of(passages)):
                middle = len(claims) // 2
                return await in_turn(self._verify(half, passages) for half in (claims[:middle], claims[middle:]))
            if isinstance(error, ReplyCutOff) or not (groups := halve_passages(passages)):
                raise
            return await self._second_look(await self._verify(claims, groups[0]), groups[1])
        return [
            Claim(claim=claim.claim, **dict(verdict)) if verdict.supported or not claim.quote else claim
            for claim, verdict in zip(claims, verdicts, strict=True)
        ]


def _all_claims(text: str, reply: dict[str, Any]) -> list[Claim]:
    """No schema can make a model list every claim, but a list that leaves out most of the text shows."""
    claims = Claims.model_validate(reply).claims
    if claims and 3 * len(claims) < len(split_sentences(text)):
        asserted = {statement.text for statement in statements(text)}
        is_short = 2 * sum(len(claim.claim) for claim in claims) < sum(map(len, asserted))
        if 3 * len(claims) < len(asserted) and is_short:
            flaw = f"it lists only {len(claims)} of the claims in {len(asserted)} sentences"
            raise Unreadable(flaw) if len(asserted) <= MANY_SENTENCES else ReplyCutOff(f"The reply is partial: {flaw}.")
    return claims


def with_evidence(claims: Sequence[Claim], text: str, chunks: Sequence[Chunk]) -> list[ClaimVerdict]:
    verdicts = []
    for claim, place in zip(claims, place_claims([claim.claim for claim in claims], text), strict=True):
        named = claim.chunk - 1 if 0 < claim.chunk <= len(chunks) else None
        chunk, passage = find_quote(claim.quote, chunks, named) or (named, None)
        verdicts.append(
            ClaimVerdict(
                text=claim.claim,
                supported=claim.supported,
                reason=claim.reason,
                place=place,
                chunk=chunk,
                passage=passage,
                unverified_quote=claim.quote if claim.quote and not passage else None,
            )
        )
    return verdicts
