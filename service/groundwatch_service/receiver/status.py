"""The body of a refusal, in the form that OTLP exporters read."""

from collections.abc import Mapping

from google.rpc.status_pb2 import Status
from starlette.responses import JSONResponse, Response

JSON = "application/json"
PROTOBUF = "application/x-protobuf"


def media_type(headers: Mapping[str, str]) -> str:
    return headers.get("content-type", "").partition(";")[0].strip().lower()


def otlp_refusal(request_type: str, message: str, status: int, headers: Mapping[str, str]) -> Response:
    if request_type == JSON:
        return JSONResponse({"message": message}, status, headers)
    return Response(Status(message=message).SerializeToString(), status, headers, PROTOBUF)
