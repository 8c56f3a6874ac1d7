"""The floor for benchmarks.ingest: a FastAPI route that only parses an export and reads every attribute."""

from fastapi import FastAPI, Request, Response
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

app = FastAPI(telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False})


@app.get("/readyz")
async def ready() -> str:
    return "ready"


@app.post("/v1/traces")
async def export(request: Request) -> Response:
    for resource in ExportTraceServiceRequest.FromString(await request.body()).resource_spans:
        for scope in resource.scope_spans:
            for span in scope.spans:
                _ = {pair.key: getattr(pair.value, str(pair.value.WhichOneof("value"))) for pair in span.attributes}
    return Response(media_type="application/x-protobuf")
