"""Hand-made traces, for cases that no recording shows."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from groundwatch.traces.extraction import Extraction, Extractor
from groundwatch.traces.options import ExtractionOptions
from groundwatch.traces.otlp import decode_spans

Messages = str | Sequence[tuple[str, str]]
"""A user's message, or roles with their texts."""


class Trace:
    """Spans start in the order in which they are added, one second apart. Each method returns the span's id."""

    def __init__(self, app: str = "library-help", trace_id: bytes = b"\x11" * 16) -> None:
        self.request = ExportTraceServiceRequest()
        by_resource = self.request.resource_spans.add(resource={"attributes": _pairs({"service.name": app})})
        self.spans = by_resource.scope_spans.add().spans
        self._trace_id = trace_id
        self._added = 0

    def span(self, name: str, attributes: Mapping[str, Any], parent: bytes = b"", **fields: Any) -> bytes:
        """`fields` are those of the protobuf span. An attribute that is no plain value is written as JSON."""
        self._added += 1
        start = (1_800_000_000 + self._added) * 10**9
        own: dict[str, Any] = {"start_time_unix_nano": start, "end_time_unix_nano": start + 10**8} | fields
        span_id = self._added.to_bytes(8)
        ids = {"trace_id": self._trace_id, "span_id": span_id, "parent_span_id": parent}
        self.spans.add(name=name, attributes=_pairs(attributes), **ids, **own)
        return span_id

    def chain(self, given: Any = None, returned: Any = None, parent: bytes = b"", name: str = "ask") -> bytes:
        return self.span(
            name, {"openinference.span.kind": "CHAIN", "input.value": given, "output.value": returned}, parent
        )

    def retriever(self, query: str, texts: Sequence[str], parent: bytes = b"", first: int = 0, **fields: Any) -> bytes:
        attributes: dict[str, Any] = {"openinference.span.kind": "RETRIEVER", "input.value": query}
        for index, text in enumerate(texts, first):
            prefix = f"retrieval.documents.{index}.document"
            attributes |= {f"{prefix}.content": text, f"{prefix}.id": f"doc-{index}"}
        return self.span("search", attributes, parent, **fields)

    def llm(self, prompt: Messages, reply: str | None, parent: bytes = b"", **fields: Any) -> bytes:
        attributes = {
            "openinference.span.kind": "LLM",
            "llm.output_messages.0.message.role": reply and "assistant",
            "llm.output_messages.0.message.content": reply,
        }
        for index, (role, text) in enumerate([("user", prompt)] if isinstance(prompt, str) else prompt):
            prefix = f"llm.input_messages.{index}.message"
            attributes |= {f"{prefix}.role": role, f"{prefix}.content": text}
        return self.span("chat", attributes, parent, **fields)

    def cut_values_at(self, length: int) -> None:
        """As OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT does."""
        for span in self.spans:
            for pair in span.attributes:
                if len(pair.value.string_value) > length:
                    pair.value.string_value = pair.value.string_value[:length]

    def extract(self, **options: Any) -> Extraction:
        return Extractor(ExtractionOptions(**options)).extract(decode_spans(self.request.SerializeToString()))


def _pairs(attributes: Mapping[str, Any]) -> list[KeyValue]:
    return [KeyValue(key=key, value=_value(value)) for key, value in attributes.items() if value is not None]


def _value(value: Any) -> AnyValue:
    if isinstance(value, bool):
        return AnyValue(bool_value=value)
    if isinstance(value, int):
        return AnyValue(int_value=value)
    return AnyValue(string_value=value if isinstance(value, str) else json.dumps(value))
