"""A scripted OpenAI-compatible model that also keeps the OTLP exports sent to it."""

import gzip
import json
import re
import threading
import zlib
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

_DIMENSIONS = 64


class FakeModel(ThreadingHTTPServer):
    """Each chat call takes the next of `replies`, a text or a whole message, and `default_reply` when none is left."""

    def __init__(self, default_reply: str = "") -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.default_reply = default_reply
        self.replies: deque[str | dict[str, Any]] = deque()
        self.prompts: list[list[dict[str, Any]]] = []
        self.exports: list[tuple[str, dict[str, str], bytes]] = []
        """Each with its path and its headers."""

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: FakeModel

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path.endswith("/chat/completions"):
            self._chat(json.loads(body))
        elif self.path.endswith("/embeddings"):
            texts = json.loads(body)["input"]
            data = [
                {"index": i, "embedding": _embed(text)}
                for i, text in enumerate([texts] if isinstance(texts, str) else texts)
            ]
            self._send(json.dumps({"data": data, "model": "fake", "usage": {"prompt_tokens": 1, "total_tokens": 1}}))
        else:
            plain = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
            self.server.exports.append((self.path, {key.lower(): value for key, value in self.headers.items()}, plain))
            self._send("", "application/x-protobuf")

    def log_message(self, *_: object) -> None:
        pass

    def _chat(self, request: dict[str, Any]) -> None:
        self.server.prompts.append(request["messages"])
        reply = self.server.replies.popleft() if self.server.replies else self.server.default_reply
        message: dict[str, Any] = {"role": "assistant"} | ({"content": reply} if isinstance(reply, str) else reply)
        finish = "tool_calls" if "tool_calls" in message else "stop"
        head = {"id": f"chatcmpl-{len(self.server.prompts)}", "created": 1, "model": request["model"]}
        if not request.get("stream"):
            choices = [{"index": 0, "message": message, "finish_reason": finish}]
            usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
            self._send(json.dumps(head | {"object": "chat.completion", "choices": choices, "usage": usage}))
            return
        deltas = [
            message | {"content": ""},
            *({"content": word} for word in re.findall(r"\S+\s*", message["content"] or "")),
            {},
        ]
        events = [
            head
            | {
                "object": "chat.completion.chunk",
                "choices": [{"index": 0, "delta": delta, "finish_reason": None if delta else finish}],
            }
            for delta in deltas
        ]
        self._send(
            "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n", "text/event-stream"
        )

    def _send(self, text: str, content_type: str = "application/json") -> None:
        body = text.encode()
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def _embed(text: object) -> list[float]:
    """Texts that share words come out close."""
    vector = [0.01] * _DIMENSIONS
    for word in re.findall(r"\w{4,}", str(text).lower()):
        vector[zlib.crc32(word.encode()) % _DIMENSIONS] += 1
    return vector
