"""The cache of one process."""

import time
from collections import OrderedDict
from collections.abc import Sequence

from groundwatch.judges.cache.options import CacheOptions

MOST_BYTES = 8 << 20


class MemoryShelf:
    def __init__(self, options: CacheOptions) -> None:
        self._options = options
        self._entries: OrderedDict[str, tuple[float, bytes]] = OrderedDict()
        self._bytes = 0

    async def get(self, key: str, owners: Sequence[str]) -> bytes | None:
        self._trim()
        return self._entries[key][1] if key in self._entries else None

    async def put(self, key: str, value: bytes, owners: Sequence[str]) -> None:
        if key not in self._entries:
            self._entries[key] = (time.monotonic() + self._options.ttl_seconds, value)
            self._bytes += len(value)
        self._trim()

    async def close(self) -> None:
        self._entries.clear()
        self._bytes = 0

    def _trim(self) -> None:
        while self._entries:
            expires, value = next(iter(self._entries.values()))
            if expires > time.monotonic() and len(self._entries) <= self._options.entries and self._bytes <= MOST_BYTES:
                return
            self._entries.popitem(last=False)
            self._bytes -= len(value)
