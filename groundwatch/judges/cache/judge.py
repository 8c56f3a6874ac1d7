"""Wraps a judge, so that identical work is judged once."""

import asyncio
import contextlib
import hashlib
import struct
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from pydantic import TypeAdapter

from groundwatch.judges.cache.erasure import owners_of
from groundwatch.judges.protocol import AnswerRating, ClaimReport, Judge, Meter, Ruling
from groundwatch.records import ChunkVerdict, Interaction

T = TypeVar("T")


class Shelf(Protocol):
    """`owners` name the trace, session and user for whom an entry can be erased."""

    async def get(self, key: str, owners: Sequence[str]) -> bytes | None: ...

    async def put(self, key: str, value: bytes, owners: Sequence[str]) -> None: ...

    async def close(self) -> None: ...


@dataclass(frozen=True)
class _Format(Generic[T]):
    write: Callable[[T], bytes]
    read: Callable[[bytes], T]


def _json(kind: type[T]) -> _Format[T]:
    adapter = TypeAdapter(kind)
    return _Format(lambda value: adapter.dump_json(value, exclude_none=True), adapter.validate_json)


_CLAIMS, _RATING, _CHUNKS, _RULING = _json(ClaimReport), _json(AnswerRating), _json(list[ChunkVerdict]), _json(Ruling)
_VECTOR: _Format[list[float]] = _Format(
    lambda vector: struct.pack(f"<{len(vector)}e", *vector),
    lambda packed: list(struct.unpack(f"<{len(packed) // 2}e", packed)),
)


class CachedJudge:
    """Failures are never kept. `scope` sets apart judges of one identity, such as two servers' "default" models."""

    def __init__(self, judge: Judge, shelf: Shelf, scope: str = "") -> None:
        self._judge, self._shelf, self._scope = judge, shelf, scope
        self._under_way: dict[tuple[str, bool], asyncio.Future[Any]] = {}

    @property
    def identity(self) -> str:
        return self._judge.identity

    async def start(self) -> None:
        await self._judge.start()

    async def close(self) -> None:
        await self._judge.close()
        await self._shelf.close()

    async def check_claims(self, text: str, interaction: Interaction, meter: Meter) -> ClaimReport:
        work = ["claims", text, interaction.query, *_chunk_texts(interaction)]
        return await self._once(
            work, _CLAIMS, interaction, meter, lambda: self._judge.check_claims(text, interaction, meter)
        )

    async def rate_answer(self, interaction: Interaction, meter: Meter) -> AnswerRating:
        work = ["answer", interaction.query, interaction.answer]
        return await self._once(work, _RATING, interaction, meter, lambda: self._judge.rate_answer(interaction, meter))

    async def rule_on_chunks(self, interaction: Interaction, meter: Meter) -> list[ChunkVerdict]:
        work = ["relevance", interaction.query, *_chunk_texts(interaction)]
        return await self._once(
            work, _CHUNKS, interaction, meter, lambda: self._judge.rule_on_chunks(interaction, meter)
        )

    async def measure_chunks(self, interaction: Interaction, meter: Meter) -> list[ChunkVerdict]:
        work = ["similarity", interaction.query, *_chunk_texts(interaction)]
        return await self._once(
            work, _CHUNKS, interaction, meter, lambda: self._judge.measure_chunks(interaction, meter)
        )

    async def detect_refusal(self, interaction: Interaction, meter: Meter) -> Ruling:
        """Cheaper than a look-up."""
        return await self._judge.detect_refusal(interaction, meter)

    async def apply_rubric(self, rubric: str, fields: list[str], interaction: Interaction, meter: Meter) -> Ruling:
        shown = [repr(_chunk_texts(interaction) if name == "chunks" else getattr(interaction, name)) for name in fields]
        work = ["rubric", rubric, *fields, *shown]
        return await self._once(
            work, _RULING, interaction, meter, lambda: self._judge.apply_rubric(rubric, fields, interaction, meter)
        )

    async def embed_query(self, interaction: Interaction, meter: Meter) -> list[float]:
        work = ["vector", interaction.query]
        return await self._once(work, _VECTOR, interaction, meter, lambda: self._judge.embed_query(interaction, meter))

    async def _once(
        self, work: list[str], form: _Format[T], interaction: Interaction, meter: Meter, ask: Callable[[], Awaitable[T]]
    ) -> T:
        content, owners = _digest(work), owners_of(interaction)
        # Live work never waits for a backfill's call, which stands behind all live traffic.
        claim = (content, meter.background)
        while leader := self._under_way.get(claim):
            # Then take its verdict from the shelf, which also records this owner; or, if it failed, its error.
            if error := await asyncio.shield(leader):
                raise error
            if (verdict := await self._look_up(content, form, owners)) is not None:
                return verdict
        done = self._under_way[claim] = asyncio.get_running_loop().create_future()
        failure = None
        try:
            if (verdict := await self._look_up(content, form, owners)) is None:
                verdict = await ask()
                with contextlib.suppress(ValueError):  # Text that is not valid Unicode cannot be written.
                    await self._shelf.put(self._key(content), form.write(verdict), owners)
        except Exception as error:
            failure = error
            raise
        finally:
            del self._under_way[claim]
            done.set_result(failure)
        return verdict

    async def _look_up(self, content: str, form: _Format[T], owners: Sequence[str]) -> T | None:
        stored = await self._shelf.get(self._key(content), owners)
        try:
            return None if stored is None else form.read(stored)
        except (ValueError, struct.error):
            return None

    def _key(self, content: str) -> str:
        return _digest([self._scope, self.identity, content])


def _chunk_texts(interaction: Interaction) -> list[str]:
    return [chunk.text for chunk in interaction.chunks]


def _digest(texts: Sequence[str]) -> str:
    framed = "".join(f"{len(text)}:{text}" for text in texts)
    return hashlib.sha256(framed.encode(errors="surrogatepass")).hexdigest()[:32]
