"""An OpenAI-compatible server in this process, whose replies a test decides."""

import contextlib
import json
import random
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from harness import provider_sim

Json = dict[str, Any]


@dataclass
class Request:
    path: str
    headers: dict[str, str]
    body: Json

    @property
    def is_chat(self) -> bool:
        return "/chat/completions" in self.path

    @property
    def is_probe(self) -> bool:
        return '{"ready":true}' in self.data if self.is_chat else self.body["input"] == ["ready"]

    @property
    def instructions(self) -> str:
        return str(self.body["messages"][0]["content"])

    @property
    def data(self) -> str:
        return str(self.body["messages"][-1]["content"])

    @property
    def asks_for(self) -> list[str]:
        """The top-level names of the schema that the prompt states."""
        return list((provider_sim.schema_in(self.instructions) or {}).get("properties", ())) if self.is_chat else []


@dataclass
class Reply:
    body: Json | str
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


Script = Callable[[Request], Reply | None]
"""None leaves the reply to the simulator."""


def says(content: object, finish_reason: str = "stop", **fields: object) -> Reply:
    """A chat reply. A dict is sent as JSON text."""
    message = {"role": "assistant", "content": json.dumps(content) if isinstance(content, dict) else content}
    return Reply({"choices": [{"message": message, "finish_reason": finish_reason}], **fields})


def fails(status: int, message: str = "Failed.", headers: dict[str, str] | None = None, **fields: object) -> Reply:
    return Reply({"error": {"message": message, **fields}}, status, headers or {})


def simulated(request: Request) -> Reply:
    build = provider_sim.chat if request.is_chat else provider_sim.embed
    answer, prompt_tokens, completion_tokens = build(request.body, random.Random(0))
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens}
    return Reply({**answer, "model": request.body["model"], "usage": usage})


class ScriptedProvider(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.base_url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests: list[Request] = []
        self.script: Script = lambda _: None
        self.closing = threading.Event()
        """A script that never answers waits for this."""

    @property
    def questions(self) -> list[Request]:
        """The chat requests that are no probes."""
        return [request for request in self.requests if request.is_chat and not request.is_probe]

    def answers(self, script: Script) -> None:
        """Script only those."""
        self.script = lambda request: script(request) if request.is_chat and not request.is_probe else None

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    server: ScriptedProvider

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        request = Request(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        self.server.requests.append(request)
        reply = self.server.script(request) or simulated(request)
        raw = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        self.send_response_only(reply.status)
        for name, value in {"content-type": "application/json", "content-length": len(raw), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(raw)
