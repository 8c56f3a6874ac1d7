"""What was erased, remembered by hash, so that it is never stored again."""

from collections.abc import Iterable, Sequence
from hashlib import sha256
from itertools import islice
from typing import Literal, get_args

from sqlalchemy import Connection, select

from groundwatch.records import Interaction
from groundwatch_consumers.store.columns import stored_name
from groundwatch_consumers.store.tables import tombstones
from groundwatch_consumers.store.upserts import upsert

IdKind = Literal["trace_id", "session_id", "user_id"]
_Field = Literal["id", IdKind]
"""An interaction's own id is buried once it has been counted, so that a replay does not count it again."""


def bury(connection: Connection, kind: _Field, ids: Iterable[str]) -> None:
    upsert(connection, tombstones, [{"digest": _digest(kind, id_)} for id_ in set(ids)])


def is_trace_erased(connection: Connection, trace_id: str) -> bool:
    return is_buried(connection, "trace_id", trace_id)


def is_buried(connection: Connection, kind: _Field, id_: str) -> bool:
    return bool(_buried(connection, [_digest(kind, id_)]))


def are_erased(connection: Connection, interactions: Sequence[Interaction]) -> list[bool]:
    if connection.scalar(select(tombstones).limit(1)) is None:
        return [False] * len(interactions)
    digests = [{_digest(kind, id_) for kind in get_args(_Field) if (id_ := getattr(one, kind))} for one in interactions]
    buried = _buried(connection, set().union(*digests))
    return [not buried.isdisjoint(own) for own in digests]


def _buried(connection: Connection, digests: Iterable[str]) -> set[str]:
    found: set[str] = set()
    rest = iter(digests)
    while some := list(islice(rest, 1000)):
        found.update(connection.scalars(select(tombstones).where(tombstones.c.digest.in_(some))))
    return found


def _digest(kind: _Field, id_: str) -> str:
    name = stored_name(id_)
    return sha256(f"{kind}:{name.lower() if kind == 'trace_id' else name}".encode()).hexdigest()
