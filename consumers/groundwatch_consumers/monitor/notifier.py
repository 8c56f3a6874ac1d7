"""Delivers what the monitor has put in the store's outbox: at least once, and in order for each destination."""

import logging
import threading
import time
from base64 import b64decode, b64encode
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from hashlib import blake2b
from http.client import HTTPException
from typing import NamedTuple
from urllib.error import HTTPError
from urllib.parse import unquote_to_bytes, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from pydantic import SecretStr

from groundwatch.errors import ServerUnavailable
from groundwatch_consumers.monitor import export
from groundwatch_consumers.monitor.options import MonitorOptions
from groundwatch_consumers.store.database import Store
from groundwatch_consumers.store.outbox import Webhook, claim_webhooks, finish_webhook, retry_webhook

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_TIMEOUT_SECONDS = 10.0
_LEASE_SECONDS = 30.0
_LONGEST_PAUSE = 300.0
_NEVER_TAKEN = (400, 413, 415, 422)
"""The body itself is refused, and trying again would only hold up those behind it."""


class _Destination(NamedTuple):
    url: SecretStr
    headers: Mapping[str, SecretStr]
    content_type: str
    give_up_seconds: float


class _NoRedirects(HTTPRedirectHandler):
    """Following one would turn the post into a GET, which succeeds and delivers nothing."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def keep_notifying(store: Store, options: MonitorOptions, stop: threading.Event) -> None:
    """Deliver until `stop` is set. Any number of processes may do so at once."""
    destinations = {
        name: _Destination(webhook.url, webhook.headers, "application/json", 86_400)
        for name, webhook in options.webhooks.items()
    }
    if options.export_url:
        exporting = _Destination(options.export_url, options.export_headers, "application/x-protobuf", 3600)
        destinations[export.DESTINATION] = exporting
    if destinations:
        _Notifier(store, destinations).run(stop)
    stop.wait()


class _Notifier:
    def __init__(self, store: Store, destinations: Mapping[str, _Destination]) -> None:
        self._store, self._destinations = store, destinations
        self._opener = build_opener(_NoRedirects)
        self._wake = threading.Event()

    def run(self, stop: threading.Event) -> None:
        # A thread for each destination, so that one that hangs delays no other.
        with ThreadPoolExecutor(len(self._destinations) + 1, "notifier") as pool:
            while not stop.is_set():
                self._wake.clear()
                try:
                    for webhook in claim_webhooks(self._store, time.time(), _LEASE_SECONDS):
                        pool.submit(self._deliver, webhook).add_done_callback(self._delivered)
                except ServerUnavailable as error:
                    logger.debug("The notifier waits for the store: %s", error)
                self._wake.wait(_POLL_SECONDS)

    def _delivered(self, delivery: Future[None]) -> None:
        if error := delivery.exception():
            logger.warning("A webhook will be tried again, after %s.", type(error).__name__)
        self._wake.set()

    def _deliver(self, webhook: Webhook) -> None:
        name, age = webhook.destination, time.time() - webhook.created_at
        destination = self._destinations.get(name)
        if destination is None:
            # While settings roll out, another monitor may know it. The lease gives that one its turn.
            if age > 3600:
                finish_webhook(self._store, webhook.id)
            return
        pause, final = min(2.0 ** min(webhook.attempts - 1, 20), _LONGEST_PAUSE), False
        try:
            self._post(destination, webhook)
        except HTTPError as error:
            problem, final = f"status {error.code}", error.code in _NEVER_TAKEN
            advised = error.headers.get("Retry-After", "")
            pause = max(pause, min(float(advised), _LONGEST_PAUSE)) if advised.isdecimal() else pause
            error.close()
        except (OSError, HTTPException, ValueError) as error:
            problem = type(getattr(error, "reason", error)).__name__  # The message may quote the URL, a secret.
        else:
            finish_webhook(self._store, webhook.id)
            return
        if final or age > destination.give_up_seconds:
            logger.error("Gave up on a post to the webhook %s: %s.", name, problem)
            finish_webhook(self._store, webhook.id)
        else:
            logger.warning("A post to the webhook %s failed (%s); trying again in %.0f s.", name, problem, pause)
            retry_webhook(self._store, webhook.id, time.time() + pause)

    def _post(self, destination: _Destination, webhook: Webhook) -> None:
        body = b64decode(webhook.body) if webhook.destination == export.DESTINATION else webhook.body.encode()
        headers = {
            "Content-Type": destination.content_type,
            "User-Agent": "groundwatch",
            "Idempotency-Key": blake2b(f"{webhook.id} {webhook.created_at}".encode(), digest_size=16).hexdigest(),
            **{name: value.get_secret_value() for name, value in destination.headers.items()},
        }
        url = urlsplit(destination.url.get_secret_value())
        credentials, _, host = url.netloc.rpartition("@")
        if credentials:
            headers.setdefault("Authorization", f"Basic {b64encode(unquote_to_bytes(credentials)).decode()}")
        request = Request(url._replace(netloc=host).geturl(), body, headers)
        self._opener.open(request, timeout=_TIMEOUT_SECONDS).close()
