"""The receiver role: its routes, and what runs beside them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from fastapi import APIRouter
from prometheus_client import CollectorRegistry

from groundwatch_consumers.topics.protocol import Topics
from groundwatch_service.receiver.forwarding import Forwarder
from groundwatch_service.receiver.intake import Intake
from groundwatch_service.receiver.interactions import InteractionsRoute
from groundwatch_service.receiver.otlp_http import OtlpRoutes
from groundwatch_service.receiver.splitting import Splitter
from groundwatch_service.settings.model import Settings

_TALLY_SECONDS = 2


class Receiver:
    def __init__(self, settings: Settings, topics: Topics, registry: CollectorRegistry) -> None:
        self._settings = settings
        self._forwarder = Forwarder(settings.receiver.forward, registry)
        self._intake = Intake(settings.receiver, topics, self._forwarder, registry)
        self._splitter = Splitter(settings)
        self.router = APIRouter()
        OtlpRoutes(self._intake, self._splitter, settings.receiver.max_body_bytes).add_to(self.router)
        InteractionsRoute(self._intake, settings).add_to(self.router)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """On exit, gRPC calls finish first, then the queue for forwarding and the last counts."""
        async with AsyncExitStack() as stack:
            stack.callback(self._intake.close)
            stack.push_async_callback(self._intake.flush_tallies)
            stack.callback(asyncio.create_task(self._flush_regularly()).cancel)
            await stack.enter_async_context(self._forwarder.running())
            if self._settings.grpc_port:
                from groundwatch_service.receiver.otlp_grpc import OtlpServer

                await stack.enter_async_context(OtlpServer(self._intake, self._splitter, self._settings).running())
            yield

    async def _flush_regularly(self) -> None:
        while True:
            await asyncio.sleep(_TALLY_SECONDS)
            await self._intake.flush_tallies()
