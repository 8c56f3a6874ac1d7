"""Fuzzes decoding and extraction, starting from the recordings. Off CI; it needs `pip install atheris`.

python -m harness.fuzz_extraction -max_total_time=300
"""

import contextlib
import json
import random
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

KINDS = [
    *(("openinference.span.kind", kind) for kind in ("LLM", "RETRIEVER", "RERANKER", "TOOL", "CHAIN")),
    *(("gen_ai.operation.name", kind) for kind in ("chat", "retrieval", "execute_tool", "invoke_agent")),
    *(("langfuse.observation.type", kind) for kind in ("generation", "retriever", "span")),
    *(("ai.operationId", kind) for kind in ("ai.streamText.doStream", "ai.toolCall")),
    ("groundwatch.chunk_count", "2"),
]
KEYS = [
    *("input.value", "output.value", "llm.input_messages.0.message.content", "llm.output_messages.0.message.content"),
    *("gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.system_instructions", "gen_ai.retrieval.documents"),
    *("gen_ai.prompt.0.content", "gen_ai.prompt.0.role", "gen_ai.completion.0.content", "gen_ai.tool.call.result"),
    *("langfuse.observation.input", "langfuse.observation.output", "retrieval.documents.0.document.content"),
    *("ai.prompt.messages", "ai.response.text", "ai.response.toolCalls", "groundwatch.relevant_ids", "llm.prompts"),
]
WORDS = [
    *("role", "user", "assistant", "tool", "content", "parts", "text", "type", "messages", "message", "choices", "id"),
    *(
        "documents",
        "ids",
        "score",
        "answer",
        "question",
        "kwargs",
        "lc",
        "tool_calls",
        "function",
        "tool_call_response",
    ),
    *("\n", "\n\n", "Context:", "Question:", "Answer:", "[1] ", "[2] ", "<context>", "</context>", "<doc>", "</doc>"),
    *("---", "```", '"""', "title: ", "Source: ", "?", "[", "{", "'", '"', "[Document(page_content='", "\\ud800"),
    "Reply using the passages below.",
    "A loan lasts 21 days and can be renewed twice, unless it is reserved.",
]


def main() -> None:
    atheris: Any = import_module("atheris")
    with atheris.instrument_imports(include=["groundwatch.traces"]):
        from groundwatch.errors import InputError
        from groundwatch.traces.explanation import explain
        from groundwatch.traces.extraction import Extractor
        from groundwatch.traces.options import ExtractionOptions
        from groundwatch.traces.otlp import decode_logs, decode_spans
    from harness.spans import Trace

    extractor = Extractor(ExtractionOptions())
    recordings = sorted((Path(__file__).parents[1] / "tests" / "recordings").glob("*/*.pb"))
    exports = [data for path in recordings if len(data := path.read_bytes()) < 20_000]

    def run(data: bytes) -> None:
        draw = atheris.FuzzedDataProvider(data)
        rng = random.Random(draw.ConsumeUInt(4))
        trace = Trace()
        match draw.ConsumeIntInRange(0, 3):
            case 0:
                export = _with_bytes_changed(rng.choice(exports), rng)
            case 1:
                export = _with_values_changed(rng.choice(exports), trace.request, rng)
            case _:
                pieces = [WORDS[byte] if byte < len(WORDS) else chr(byte) for byte in draw.ConsumeBytes(400)]
                if rng.random() < 0.5:
                    trace.retriever("fees", rng.sample(WORDS, 2))
                trace.llm([(rng.choice(["user", "system"]), "".join(pieces))], "".join(pieces[-5:]))
                export = trace.request.SerializeToString()
        spans, logs = [], []
        with contextlib.suppress(InputError):
            spans = decode_spans(export)
        with contextlib.suppress(InputError):
            logs = decode_logs(export)
        extraction = extractor.extract(spans, logs)
        explain(extraction).encode()
        for interaction in extraction.interactions:
            interaction.model_dump_json()

    atheris.Setup(sys.argv, run)
    atheris.Fuzz()


def _with_bytes_changed(export: bytes, rng: random.Random) -> bytes:
    changed = bytearray(export)
    for _ in range(rng.randint(1, 8)):
        changed[rng.randrange(len(changed))] = rng.randrange(256)
    return bytes(changed)


def _with_values_changed(export: bytes, request: Any, rng: random.Random) -> bytes:
    """Still valid protobuf and JSON, so that the readers behind them are reached."""
    with contextlib.suppress(Exception):  # Logs are no trace request.
        request.ParseFromString(export)
    spans = [span for resource in request.resource_spans for scope in resource.scope_spans for span in scope.spans]
    for pair in (pair for span in spans for pair in span.attributes if rng.random() < 0.3):
        try:
            pair.value.string_value = json.dumps(_changed(json.loads(pair.value.string_value), rng))
        except ValueError:
            if rng.random() < 0.3:
                pair.value.string_value = json.dumps(_junk(rng))
    return bytes(request.SerializeToString())


def _changed(value: Any, rng: random.Random) -> Any:
    if rng.random() < 0.12:
        return _junk(rng)
    if isinstance(value, dict):
        return {key: _changed(item, rng) for key, item in value.items()}
    return [_changed(item, rng) for item in value] if isinstance(value, list) else value


def _junk(rng: random.Random) -> Any:
    match rng.randrange(4):
        case 0:
            return [_junk(rng) for _ in range(rng.randrange(3))]
        case 1:
            return {rng.choice(WORDS[:24]): _junk(rng) for _ in range(rng.randrange(4))}
        case 2:
            return rng.choice([None, True, -1, 10**400, float("nan"), "", "\ud800"])
    return rng.choice(WORDS)


if __name__ == "__main__":
    main()
