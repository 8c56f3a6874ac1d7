"""The CPU that storing an evaluation costs, and whether a scrape grows with the store."""

import argparse
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from prometheus_client import CollectorRegistry, generate_latest

from groundwatch.metrics.catalog import Catalog
from groundwatch.metrics.options import ScoringOptions
from groundwatch.records import Evaluation
from groundwatch_consumers.gauges.collector import StoreCollector
from groundwatch_consumers.gauges.options import GaugeOptions
from groundwatch_consumers.store.database import Store, open_store
from groundwatch_consumers.store.monitoring import monitor_position, monitor_transaction
from groundwatch_consumers.store.options import StoreOptions
from groundwatch_consumers.topics.formats import decode_outcome, encode_evaluation
from harness.databases import Postgres
from harness.history import judged

NOW = 1_800_041_417.0
APPS = 3
SECONDS_APART = 10


def cpu_seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def history(first: int, count: int) -> list[Evaluation]:
    """Going back from now, with the six online scores each."""
    draw = random.Random(first)
    return [
        judged(draw, NOW - index * SECONDS_APART, app=f"app-{index % APPS}", version="1", inventing=0.1)
        for index in reversed(range(first, first + count))
    ]


def write(store: Store, evaluations: list[Evaluation], batch: int) -> None:
    position, scoring = monitor_position(store, 0), ScoringOptions()
    for start in range(0, len(evaluations), batch):
        with monitor_transaction(store, position, start) as transaction:
            transaction.add_evaluations(evaluations[start : start + batch], scoring)
        position = transaction.position


@contextmanager
def new_store(url: str | None = None) -> Iterator[Store]:
    with (
        tempfile.TemporaryDirectory() as folder,
        open_store(StoreOptions.model_validate({"url": url}), Path(folder)) as store,
    ):
        yield store


def measure_writing(name: str, store: Store) -> None:
    write(store, history(0, 100), 50)
    many, few = history(100, 3000), history(3100, 300)
    records = [encode_evaluation(evaluation).value for evaluation in many]
    decoding = cpu_seconds(lambda: [decode_outcome(record) and None for record in records]) / len(many)
    for what, evaluations, batch in (("500 a batch", many, 500), ("replayed", many, 500), ("1 a batch", few, 1)):
        each = cpu_seconds(partial(write, store, evaluations, batch)) / len(evaluations)
        print(f"{name}, {what}: {each * 1000:.2f} ms an evaluation, {each / decoding:.1f} times decoding its record")


def measure_scraping(store: Store, smaller: int) -> None:
    registry = CollectorRegistry()
    registry.register(StoreCollector(store, GaugeOptions(), Catalog(ScoringOptions()), "", lambda: NOW))
    costs = []
    for first, size in ((0, smaller), (smaller, 10 * smaller)):
        for start in range(first, size, 1000):
            write(store, history(start, 1000), 500)
        costs.append(min(cpu_seconds(lambda: generate_latest(registry)) for _ in range(15)))
        print(f"A scrape of {APPS} apps at {size:,} evaluations: {costs[-1] * 1000:.1f} ms")
    print(f"Ten times the store: {costs[1] / costs[0]:.2f} times the scrape")
    print(f"On disk: {Path(store.place).stat().st_size / size / 1000:.1f} kB an evaluation, with its text")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--thousands", type=int, default=10, help="The smaller store's evaluations, in thousands.")
    thousands = parser.parse_args().thousands
    with new_store() as store:
        measure_writing("SQLite", store)
    with Postgres() as server, new_store(server.new_database()) as store:
        measure_writing("PostgreSQL (the client's CPU)", store)
    with new_store() as store:
        measure_scraping(store, 1000 * thousands)


if __name__ == "__main__":
    main()
