"""The real OpenTelemetry Collector, built from its Go modules. `python -m harness.collector` builds it ahead."""

import os
import socket
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from harness.processes import CACHE, Process, free_port, require

VERSION = "v0.159.0"
CONFIG = Path(__file__).parents[1] / "deploy" / "collector" / "config.yaml"

_MANIFEST = f"""
dist: {{name: otelcol, output_path: ./build}}
receivers:
  - gomod: go.opentelemetry.io/collector/receiver/otlpreceiver {VERSION}
exporters:
  - gomod: go.opentelemetry.io/collector/exporter/otlphttpexporter {VERSION}
  - gomod: github.com/open-telemetry/opentelemetry-collector-contrib/exporter/kafkaexporter {VERSION}
providers:
  - gomod: go.opentelemetry.io/collector/confmap/provider/envprovider v1.65.0
  - gomod: go.opentelemetry.io/collector/confmap/provider/fileprovider v1.65.0
  - gomod: go.opentelemetry.io/collector/confmap/provider/yamlprovider v1.65.0
"""


def binary() -> Path:
    built = CACHE / f"otelcol-{VERSION}"
    if built.exists():
        return built
    go = require("go", "Go 1.26 or later")
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        Path(folder, "builder.yaml").write_text(_MANIFEST)
        builder = [go, "run", f"go.opentelemetry.io/collector/cmd/builder@{VERSION}", "--config", "builder.yaml"]
        subprocess.run(builder, cwd=folder, env={**os.environ, "CGO_ENABLED": "0"}, check=True)
        Path(folder, "build", "otelcol").rename(built)
    return built


class Collector(Process):
    """Runs the config that ships in deploy/. `env` fills its variables, and `overrides` are `key=value` changes."""

    def __init__(self, folder: Path, env: Mapping[str, str], *overrides: str) -> None:
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        changes = [
            f"receivers.otlp.protocols.http.endpoint=127.0.0.1:{self._port}",
            f"receivers.otlp.protocols.grpc.endpoint=127.0.0.1:{free_port()}",
            "service.telemetry.metrics.level=none",
            *overrides,
        ]
        command = [binary(), "--config", CONFIG, *(f"--set={change}" for change in changes)]
        super().__init__(command, folder / f"collector-{self._port}.log", env)

    def is_ready(self) -> bool:
        socket.create_connection(("127.0.0.1", self._port)).close()
        return True


if __name__ == "__main__":
    print(binary())
