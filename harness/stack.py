"""`make stack`: the services of deploy/compose.yaml, but for Grafana, as local processes on loopback."""

import signal
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import yaml

from harness.databases import Postgres, Redis
from harness.inbox import inbox
from harness.kafka import Kafka
from harness.processes import MissingProgram, Process
from harness.prometheus import DEPLOY, Alertmanager, Prometheus
from harness.servers import GROUNDWATCH, Groundwatch

ROLES = ("receiver", "assembler", "scorer", "monitor")


class Containers:
    """Runs groundwatch's containers as plain processes, with their own command and environment.

    Only addresses change: `addresses` maps each that the files name to a local one, and every server binds loopback.
    """

    def __init__(self, stack: ExitStack, folder: Path, addresses: Mapping[str, str]) -> None:
        self._stack, self._folder, self.addresses = stack, folder, dict(addresses)

    def server(self, command: Sequence[str], env: Mapping[str, str]) -> Groundwatch:
        """Not started yet."""
        assert command[0] == "serve"
        local_env = {name: self._local(value) for name, value in env.items()} | {"GROUNDWATCH_HOST": "127.0.0.1"}
        server = Groundwatch(self._folder, *map(self._local, command[1:]), env=local_env)
        self._stack.callback(server.stop)
        return server

    def start_app(self, command: Sequence[str]) -> Process:
        app = Process([GROUNDWATCH, *map(self._local, command)], self._folder / "app.log")
        return self._stack.enter_context(app)

    def _local(self, text: str) -> str:
        return self.addresses.get(text, text)


def start_compose_roles(containers: Containers, services: Mapping[str, Any]) -> dict[str, Groundwatch]:
    roles = {name: containers.server(services[name]["command"], services[name]["environment"]) for name in ROLES}
    roles["monitor"].environ["GROUNDWATCH_PUBLIC_URL"] = roles["monitor"].url
    containers.addresses["http://receiver:4318"] = roles["receiver"].url
    for role in roles.values():
        role.start(wait=False)
    for role in roles.values():
        role.wait_until_ready()
    return roles


def compose_addresses(services: Mapping[str, Any], kafka: Kafka, redis: Redis, postgres: Postgres) -> dict[str, str]:
    named = services["monitor"]["environment"]
    local = {"KAFKA": kafka.hosts, "REDIS": redis.url, "DATABASE": postgres.new_database()}
    return {named[f"GROUNDWATCH_{name}"]: address for name, address in local.items()}


def _run(stack: ExitStack) -> None:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="groundwatch-stack-")))
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    print(f"Starting. Logs are in {folder}, which is deleted at the end.", flush=True)
    kafka, redis = stack.enter_context(Kafka(folder / "kafka")), stack.enter_context(Redis(folder))
    addresses = compose_addresses(services, kafka, redis, stack.enter_context(Postgres()))
    containers = Containers(stack, folder, addresses)
    roles = start_compose_roles(containers, services)
    webhook = stack.enter_context(inbox())
    alertmanager = stack.enter_context(Alertmanager(folder, webhook.url))
    prometheus = stack.enter_context(Prometheus(folder, list(roles.values()), alertmanager))
    containers.start_app(services["demo"]["command"])
    places = {"OTLP": roles["receiver"], "Pages": roles["monitor"], "Prometheus": prometheus, "Alerts": alertmanager}
    print(*(f"{name:11}{server.url}" for name, server in places.items()), sep="\n")
    print("The demo app goes wrong after five minutes. Ctrl-C ends everything.", flush=True)
    while all(role.child.poll() is None for role in roles.values()):
        time.sleep(1)
    sys.exit("\n".join(role.output() for role in roles.values() if role.child.returncode is not None))


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), ExitStack() as stack:
            _run(stack)
    except MissingProgram as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
