"""Runs scripts on a Redis that may be down."""

import asyncio
import logging
import time
from collections.abc import Sequence
from typing import Any

from redis.asyncio import Redis
from redis.exceptions import RedisError

from groundwatch.errors import ServerUnavailable, SettingsError

TIMEOUT_SECONDS = 5.0
RETRY_SECONDS = 3.0
BAD_URL = "The Redis URL cannot be read. Write it as redis://host:6379/0, or rediss:// for TLS."

log = logging.getLogger(__name__)

_Call = tuple[str, Sequence[str], Sequence[str | bytes | float], asyncio.Future[Any]]


class RedisLink:
    """Scripts that are run at about the same time share one round trip, on one connection."""

    def __init__(self, url: str, meanwhile: str) -> None:
        """`meanwhile` tells the log what happens while Redis is down."""
        try:
            self._redis = Redis.from_url(url, socket_timeout=TIMEOUT_SECONDS, socket_connect_timeout=TIMEOUT_SECONDS)
        except ValueError:
            raise SettingsError(BAD_URL) from None
        self._meanwhile = meanwhile
        self._queued: list[_Call] = []
        self._sender: asyncio.Task[None] | None = None
        self._retry_at: float | None = None

    async def run(self, script: str, keys: Sequence[str], arguments: Sequence[str | bytes | float]) -> Any:
        """Raises `ServerUnavailable`; without delay while Redis is known to be down."""
        if self._retry_at is not None:
            if time.monotonic() < self._retry_at:
                raise ServerUnavailable("Redis is down.")
            self._retry_at = time.monotonic() + TIMEOUT_SECONDS  # Only this call waits to find out.
        outcome = asyncio.get_running_loop().create_future()
        self._queued.append((script, keys, arguments, outcome))
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._send_queued())
        result = await outcome
        if isinstance(result, Exception):
            raise ServerUnavailable("Redis is down.") from result
        return result

    async def close(self) -> None:
        if self._sender:
            await self._sender
        await self._redis.aclose()

    async def _send_queued(self) -> None:
        while self._queued:
            calls, self._queued = self._queued, []
            for (*_, outcome), result in zip(calls, await self._send(calls), strict=True):
                if not outcome.done():
                    outcome.set_result(result)

    async def _send(self, calls: list[_Call]) -> list[Any]:
        pipeline = self._redis.pipeline(transaction=False)
        for script, keys, arguments, _ in calls:
            pipeline.execute_command("EVAL", script, len(keys), *keys, *arguments)
        try:
            results: list[Any] = await pipeline.execute()
        except (RedisError, OSError, TypeError) as error:  # TypeError: an unknown parameter in the URL.
            if self._retry_at is None:
                # Only the type: redis-py's message may quote the command, which holds verdicts.
                log.warning("Redis cannot be used (%s). Until it can, %s.", type(error).__name__, self._meanwhile)
            self._retry_at = time.monotonic() + RETRY_SECONDS
            return [error] * len(calls)
        if self._retry_at is not None:
            log.info("Redis is back.")
            self._retry_at = None
        return results
