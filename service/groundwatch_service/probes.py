"""/healthz, /readyz and /metrics."""

import threading
import time
from collections.abc import Callable
from importlib.metadata import version

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CollectorRegistry, Info, disable_created_metrics
from prometheus_client.exposition import choose_encoder

from groundwatch.errors import GroundwatchError

_REMEMBER_SECONDS = 1.0


class Readiness:
    """Named checks, each of which raises with its cause."""

    def __init__(self) -> None:
        self.checks: dict[str, Callable[[], None]] = {}
        self._lock = threading.Lock()
        self._problems: dict[str, str] = {}
        self._fresh_until = 0.0

    def problems(self) -> dict[str, str]:
        """Remembered for a moment, so that the open probe cannot be used to load the broker or the store."""
        with self._lock:
            if time.monotonic() >= self._fresh_until:
                self._problems = {}
                for name, check in self.checks.items():
                    try:
                        check()
                    except GroundwatchError as error:
                        self._problems[name] = str(error)
                self._fresh_until = time.monotonic() + _REMEMBER_SECONDS
            return self._problems


def new_registry(roles: list[str]) -> CollectorRegistry:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    build = Info("groundwatch_build", "The version and roles of this process.", registry=registry)
    build.info({"version": version("groundwatch"), "roles": ",".join(roles)})
    return registry


def probe_routes(readiness: Readiness, registry: CollectorRegistry) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get("/healthz")
    async def alive() -> Response:
        return JSONResponse({"status": "alive"})

    @router.get("/readyz")
    def ready() -> Response:
        if problems := readiness.problems():
            return JSONResponse({"status": "not ready", "problems": problems}, 503)
        return JSONResponse({"status": "ready"})

    @router.get("/metrics")
    def metrics(request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(registry), headers={"content-type": content_type})

    return router
