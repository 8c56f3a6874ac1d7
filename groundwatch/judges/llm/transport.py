"""Single HTTP calls through the openai SDK."""

import asyncio
import json
import os
from collections.abc import Mapping
from typing import Any

import httpx2
import openai
from opentelemetry import context

from groundwatch.judges.llm.endpoint import Endpoint
from groundwatch.judges.llm.faults import Fault

Json = dict[str, Any]

CHAT, EMBEDDINGS = "/chat/completions", "/embeddings"
_RESULTS = {CHAT: "choices", EMBEDDINGS: "data"}
_CONNECT_SECONDS = 10
# Instrumentation libraries look for one or the other.
_SUPPRESSION_KEYS = (context._SUPPRESS_INSTRUMENTATION_KEY, "suppress_instrumentation")


class Transport:
    """Keeps one client for each call in flight: a shared pool looks at every connection on every call."""

    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self.endpoint = endpoint
        self._timeout = timeout
        self._tls = httpx2.create_ssl_context()
        self._idle: list[openai.AsyncOpenAI] = []

    async def post(self, path: str, body: Json) -> tuple[Json, Mapping[str, str]]:
        """The reply and its headers. Raises `Fault`."""
        client = self._idle.pop() if self._idle else self._new_client()
        untraced = context.attach(context.Context(dict.fromkeys(_SUPPRESSION_KEYS, True)))
        try:
            # The SDK's own timeout is per read, so a trickling reply would outlast it.
            async with asyncio.timeout(self._timeout):
                # The typed methods spend more on rebuilding request and reply than the call itself takes.
                response = await client.post(path, cast_to=httpx2.Response, content=json.dumps(body).encode())
        except TimeoutError:
            raise Fault(f"no answer in {self._timeout:g} s", timed_out=True) from None
        except openai.APIStatusError as error:
            raise self._fault(f"HTTP {error.status_code}", error.response) from None
        except openai.APIConnectionError as error:
            raise Fault(f"no connection ({type(error.__cause__).__name__})") from None
        finally:
            context.detach(untraced)
            self._idle.append(client)
        try:
            reply = json.loads(response.content)
        except (ValueError, RecursionError):
            reply = None
        if not isinstance(reply, dict) or not (isinstance(results := reply.get(_RESULTS[path]), list) and results):
            raise self._fault("a reply that is not of the OpenAI API", response)
        return reply, response.headers

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().close()

    def _fault(self, problem: str, response: httpx2.Response) -> Fault:
        key = self.endpoint.key
        body = response.text.replace(key, "[key]") if key and len(key) > 7 else response.text
        return Fault(problem, response.status_code, body, response.headers)

    def _new_client(self) -> openai.AsyncOpenAI:
        key = self.endpoint.key or "none"
        return openai.AsyncOpenAI(
            base_url=self.endpoint.url,
            api_key=key,
            admin_api_key="",
            max_retries=0,
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            default_query=self.endpoint.query,
            default_headers=None if self.endpoint.owns_environment else _without_ambient_headers(key),
            # A redirect could take the text to a host that nobody chose.
            http_client=httpx2.AsyncClient(verify=self._tls, follow_redirects=False),
        )


def _without_ambient_headers(key: str) -> dict[str, Any]:
    """The SDK would add these from the environment, whoever the provider."""
    custom = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")]
    names = [name for name in custom if name and name.lower() != "authorization"]
    omitted = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project", *names], openai.omit)
    return {**omitted, "Authorization": f"Bearer {key}"}
