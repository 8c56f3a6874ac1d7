"""Where OTLP is posted."""

TRACE_PATHS = (
    "/v1/traces",
    "/api/public/otel/v1/traces",  # The Langfuse SDKs add this to their base URL.
    "/otel/v1/traces",  # LangSmith's, and next as it is when self-hosted.
    "/api/v1/otel/v1/traces",
)
LOG_PATHS = ("/v1/logs",)
INTERACTIONS_PATH = "/api/v1/interactions"
