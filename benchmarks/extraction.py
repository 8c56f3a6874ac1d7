"""CPU time to decode and extract one trace, beside the time to read its every attribute."""

import time
from collections.abc import Callable, Sequence
from itertools import islice

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from groundwatch.traces.extraction import Extractor
from groundwatch.traces.options import ExtractionOptions
from groundwatch.traces.otlp import decode_spans
from harness.recordings import RECORDINGS
from harness.workload import as_export, traces

RECORDED = ("oi-dspy", "otel-genai-retrieval-ids-only", "mlflow-langchain-lcel", "oi-langchain-many-chunks")
"""Each is one trace in one export."""

_extractor = Extractor(ExtractionOptions())


def extract(export: bytes) -> None:
    if not _extractor.extract(decode_spans(export)).interactions:
        raise SystemExit("A trace gave no interaction.")


def read_every_attribute(export: bytes) -> None:
    for resource in TracesData.FromString(export).resource_spans:
        for scope in resource.scope_spans:
            for span in scope.spans:
                _ = {pair.key: getattr(pair.value, str(pair.value.WhichOneof("value"))) for pair in span.attributes}


def milliseconds(work: Callable[[bytes], None], exports: Sequence[bytes]) -> float:
    """The best of seven rounds."""
    rounds = []
    for _ in range(7):
        start = time.process_time()
        for export in exports:
            work(export)
        rounds.append(time.process_time() - start)
    return min(rounds) / len(exports) * 1000


def main() -> None:
    cases = {"four-span workload": [as_export(spans) for spans in islice(traces(), 200)]}
    cases |= {name: [(RECORDINGS / name / "01.pb").read_bytes()] * 20 for name in RECORDED}
    print("| trace | kB | decode and extract, ms | read every attribute, ms | ratio |\n| --- | --- | --- | --- | --- |")
    for name, exports in cases.items():
        ours, floor = milliseconds(extract, exports), milliseconds(read_every_attribute, exports)
        print(f"| {name} | {len(exports[0]) / 1000:.0f} | {ours:.2f} | {floor:.3f} | {ours / floor:.1f} |")


if __name__ == "__main__":
    main()
