import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from sqlalchemy import select

from groundwatch.metrics.catalog import Catalog
from groundwatch.metrics.options import ScoringOptions
from groundwatch.monitoring.options import DriftOptions
from groundwatch_consumers.monitor.options import MonitorOptions
from groundwatch_consumers.monitor.stage import Monitor
from groundwatch_consumers.store import tables
from groundwatch_consumers.store.database import open_store
from groundwatch_consumers.store.incidents import list_incidents, readings_by_app
from groundwatch_consumers.store.options import StoreOptions
from groundwatch_consumers.topics.formats import Tally, encode_evaluation, encode_tally
from groundwatch_consumers.topics.protocol import Entry

UNUSED_WEBHOOK = {"url": "http://127.0.0.1:9/never-posted"}


class NamedLog:
    """The monitor asks its topics only for their identity; the tests hand it the entries."""

    def __init__(self, name):
        self.identity = lambda topic: name


class Rig:
    """One monitor's worker on partition 0."""

    def __init__(self, store, drift=None, log="log", **options):
        self.store = store
        self.options = MonitorOptions(**{"webhooks": {"team": UNUSED_WEBHOOK}, **options})
        drift = DriftOptions(**{"warm_up_scores": 100, **(drift or {})})
        self.monitor = Monitor(store, NamedLog(log), self.options, drift, Catalog(ScoringOptions()), "https://gw.test")
        self.restart()

    def restart(self):
        self.worker = self.monitor.open(0, None)
        self.offset = self.worker.start_offset or 0

    def submit(self, outcomes):
        for outcome in outcomes:
            message = encode_tally(outcome) if isinstance(outcome, Tally) else encode_evaluation(outcome)
            self.worker.submit(Entry(message, 0, self.offset, 0.0))
            self.offset += 1

    def feed(self, outcomes):
        self.submit(outcomes)
        self.worker.drain()
        return self.worker.advance(None)

    def idle(self):
        """One turn of the run loop with nothing to read."""
        self.worker.advance(time.monotonic())

    def incidents(self):
        with self.store.read() as connection:
            return list_incidents(connection)

    def readings(self, app="bank"):
        with self.store.read() as connection:
            return {reading.metric: reading for reading in readings_by_app(connection).get(app, [])}

    def outbox(self, destination="team"):
        webhooks = tables.webhooks.c
        query = select(webhooks.body).where(webhooks.destination == destination).order_by(webhooks.id)
        with self.store.read() as connection:
            return [json.loads(body) for body in connection.scalars(query)]

    def state(self):
        with self.store.read() as connection:
            return connection.scalar(select(tables.detectors.c.state))


@pytest.fixture
def store(tmp_path):
    with open_store(StoreOptions(), tmp_path) as store:
        yield store


@pytest.fixture
def rig(store):
    return lambda store=store, **options: Rig(store, **options)


class Inbox(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.statuses.pop(0) if self.server.statuses else self.server.usual_status
        self.server.posts.append((status, self.headers, body))
        self.send_response(status)
        self.send_header("Location", "/moved")
        self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def inbox():
    """A webhook's far end. It answers with each of `statuses`, and then with `usual_status`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Inbox) as server:
        server.posts, server.statuses, server.usual_status = [], [], 200
        server.url = f"http://127.0.0.1:{server.server_port}/hook-secret"
        server.taken = lambda: [body for status, _, body in server.posts if status == 200]
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
