"""RAG traffic as OTLP: each support-desk trace in benchmarks/data becomes four OpenInference spans, 5.8 kB in all."""

import json
import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import Span, TracesData

ROWS = Path(__file__).parents[1] / "benchmarks" / "data" / "cost-traces.jsonl"


def traces(seed: int = 0) -> Iterator[list[Span]]:
    """Without end, each with new ids: embedding, retriever, LLM and root."""
    ids = random.Random(seed)
    for row in cycle([json.loads(line) for line in ROWS.read_text().splitlines()]):
        trace_id, root_id = ids.randbytes(16), ids.randbytes(8)
        steps = _steps(row["query"], row["chunks"], row["answer"])
        yield [
            Span(
                trace_id=trace_id,
                span_id=root_id if kind == "CHAIN" else ids.randbytes(8),
                parent_span_id=b"" if kind == "CHAIN" else root_id,
                name=kind.lower(),
                start_time_unix_nano=10**18 + (0 if kind == "CHAIN" else place * 10**8),
                end_time_unix_nano=10**18 + (place + 1) * 10**8 - 1,
                attributes=_pairs({"openinference.span.kind": kind, **attributes}),
            )
            for place, (kind, attributes) in enumerate(steps.items())
        ]


def as_export(spans: Sequence[Span], app: str = "support") -> bytes:
    data = TracesData()
    resource = data.resource_spans.add(resource={"attributes": _pairs({"service.name": app})})
    resource.scope_spans.add(scope={"name": "openinference"}, spans=spans)
    return data.SerializeToString()


def _steps(query: str, chunks: list[str], answer: str) -> dict[str, dict[str, str | float]]:
    documents: dict[str, str | float] = {}
    for rank, chunk in enumerate(chunks):
        document = f"retrieval.documents.{rank}.document"
        documents |= {f"{document}.id": f"d{rank}", f"{document}.content": chunk, f"{document}.score": 0.9 - rank / 10}
    return {
        "EMBEDDING": {"embedding.model_name": "embedder", "embedding.embeddings.0.embedding.text": query},
        "RETRIEVER": {"input.value": query, **documents},
        "LLM": {
            "llm.model_name": "generator",
            "llm.input_messages.0.message.role": "user",
            "llm.input_messages.0.message.content": query,
            "llm.output_messages.0.message.role": "assistant",
            "llm.output_messages.0.message.content": answer,
        },
        "CHAIN": {"input.value": query, "output.value": answer},
    }


def _pairs(attributes: Mapping[str, str | float]) -> list[Any]:
    return [
        {"key": key, "value": {"string_value" if isinstance(value, str) else "double_value": value}}
        for key, value in attributes.items()
    ]
