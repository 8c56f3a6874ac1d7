"""Each role's CPU and peak memory at ten times the traces a second, for the same time."""

import time
from typing import NamedTuple

from benchmarks.load.pipeline import Pipeline, Servers, print_table, running
from benchmarks.load.traffic import Exporter
from benchmarks.usage import resident_mb
from groundwatch_consumers.assembler.options import AssemblerOptions
from groundwatch_service.settings.model import ROLES

PER_SECOND = (30, 300)
SECONDS, SCRAPE_SECONDS, REQUESTS_A_SECOND = 30, 10, 5
FIXED_RATE = 0.1
MOST_CPU, MOST_MEMORY = 11, 1.2


class Used(NamedTuple):
    cpu_seconds: float
    peak_mb: float


def carry(pipeline: Pipeline, exporter: Exporter, per_second: int, seconds: int, rate: float | None) -> list[Used]:
    """What each process uses until all that was sampled is stored. Each is scraped, as Prometheus would."""
    before = pipeline.cpu_seconds()
    for _ in range(seconds // SCRAPE_SECONDS):
        exporter.send(SCRAPE_SECONDS * REQUESTS_A_SECOND, per_second // REQUESTS_A_SECOND, per_second)
        for process in pipeline.processes:
            process.get("/metrics")
    pipeline.await_caught_up(pipeline.processes[ROLES.index("assembler")])
    time.sleep(AssemblerOptions().quiet_seconds + 2)
    if rate:
        pipeline.await_stored(exporter.sampled_at(rate))
    peaks = [resident_mb(process, peak=True) for process in pipeline.processes]
    return list(map(Used, pipeline.cpu_since(before), peaks))


def measure(servers: Servers, rate: float | None) -> list[tuple[str, Used, Used]]:
    """The adaptive rate passes on as much at any traffic, so only the roles before the scorer meet ten times more."""
    roles, flags = (ROLES, ["--sample-rate", str(rate)]) if rate else (ROLES[: ROLES.index("scorer")], [])
    with running(servers, roles, *flags, provider_flags=("--latency", 1)) as pipeline:
        exporter = Exporter(pipeline)
        carry(pipeline, exporter, PER_SECOND[0], SCRAPE_SECONDS, rate)  # To warm up.
        low, high = (carry(pipeline, exporter, per_second, SECONDS, rate) for per_second in PER_SECOND)
        return list(zip(roles, low, high, strict=True))


def run(servers: Servers) -> bool:
    rows, met = [], True
    for sampling, rate in ((f"rate {FIXED_RATE}", FIXED_RATE), ("adaptive", None)):
        for role, low, high in measure(servers, rate):
            cpu, memory = high.cpu_seconds / low.cpu_seconds, high.peak_mb / low.peak_mb
            met &= cpu <= MOST_CPU and memory <= MOST_MEMORY
            cpu_cells = [f"{low.cpu_seconds:.2f} → {high.cpu_seconds:.2f}", f"{cpu:.1f}"]
            rows.append([sampling, role, *cpu_cells, f"{low.peak_mb:.0f} → {high.peak_mb:.0f}", f"{memory:.2f}"])
    head = ["sampling", "role", "CPU s", f"ratio, at most {MOST_CPU}", "peak MB", f"ratio, at most {MOST_MEMORY}"]
    print_table(f"From {PER_SECOND[0]} to {PER_SECOND[1]} traces a second, {SECONDS} s of each", head, rows)
    return met
