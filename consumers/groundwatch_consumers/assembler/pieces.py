"""What a record of the spans topic holds of each trace, still encoded."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from groundwatch.errors import InputError
from groundwatch.traces.otlp import hex_id, parse_repairing

_BYTES_AN_OBJECT = 200
"""Once decoded, an empty attribute or event takes a hundred times its bytes on the wire."""
_MAX_SPLIT_BYTES = 48 << 20


class Piece(NamedTuple):
    trace_id: str
    is_logs: bool
    data: bytes
    """An export request."""
    parts: int
    """Spans or log records."""
    decoded_size: int


class _Placed(NamedTuple):
    by_resource: Any
    by_scope: Any
    part: Any
    objects: int


def pieces_of(record: bytes, is_logs: bool) -> list[Piece]:
    """Raises `InputError` unless each piece can be decoded later."""
    by_trace: defaultdict[bytes, list[_Placed]] = defaultdict(list)
    for placed in _log_records(record) if is_logs else _spans(record):
        by_trace[placed.part.trace_id].append(placed)
    pieces, room = [], _MAX_SPLIT_BYTES
    for raw_id, own in by_trace.items():
        if trace_id := hex_id(raw_id, 16):
            data = record if len(by_trace) == 1 else _export(own, is_logs)
            if (room := room - len(data)) < 0:
                raise InputError(
                    f"With its resource repeated for each trace, the record takes over {_MAX_SPLIT_BYTES:,} bytes."
                )
            decoded_size = len(data) + _BYTES_AN_OBJECT * sum(placed.objects for placed in own)
            pieces.append(Piece(trace_id, is_logs, data, len(own), decoded_size))
    return pieces


def _spans(record: bytes) -> Iterator[_Placed]:
    for by_resource in parse_repairing(TracesData, record).resource_spans:
        for by_scope in by_resource.scope_spans:
            for span in by_scope.spans:
                if hex_id(span.span_id, 8):
                    objects = 1 + len(span.attributes)
                    if events := span.events:
                        objects += sum(1 + len(event.attributes) for event in events)
                    yield _Placed(by_resource, by_scope, span, objects)


def _log_records(record: bytes) -> Iterator[_Placed]:
    for by_resource in parse_repairing(LogsData, record).resource_logs:
        for by_scope in by_resource.scope_logs:
            for log_record in by_scope.log_records:
                yield _Placed(by_resource, by_scope, log_record, 1 + len(log_record.attributes))


def _export(own: list[_Placed], is_logs: bool) -> bytes:
    """`CopyFrom`, unlike `append`, takes a value that is nested past the parser's limit."""
    if is_logs:  # Nothing reads their resource or scope.
        logs = LogsData()
        log_records = logs.resource_logs.add().scope_logs.add().log_records
        for placed in own:
            log_records.add().CopyFrom(placed.part)
        return logs.SerializeToString()
    traces = TracesData()
    last_resource = last_scope = None
    for by_resource, by_scope, span, _ in own:
        if by_resource is not last_resource:
            resource_copy = traces.resource_spans.add()
            resource_copy.resource.CopyFrom(by_resource.resource)
        if by_scope is not last_scope:
            scope_copy = resource_copy.scope_spans.add()
            scope_copy.scope.CopyFrom(by_scope.scope)
        scope_copy.spans.add().CopyFrom(span)
        last_resource, last_scope = by_resource, by_scope
    return traces.SerializeToString()
