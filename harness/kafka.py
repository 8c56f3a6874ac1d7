"""One real Kafka node on loopback, from the jars on Maven Central. `python -m harness.kafka` runs it for people."""

import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from kafka import KafkaAdminClient
from kafka.errors import KafkaError

from harness.processes import CACHE, MissingProgram, Process, free_port, require

VERSION = "4.3.1"
_CLUSTER_ID = "Z3JvdW5kd2F0Y2gtdGVzdA"
_ARTIFACTS = [("org.apache.kafka", "kafka_2.13", VERSION)] + [
    ("org.apache.logging.log4j", name, "2.25.3") for name in ("log4j-api", "log4j-core", "log4j-slf4j-impl")
]


def _jars() -> Path:
    jars = CACHE / f"kafka-{VERSION}"
    if jars.exists():
        return jars
    maven = require("mvn", "maven")
    CACHE.mkdir(parents=True, exist_ok=True)
    dependencies = "".join(
        f"<dependency><groupId>{group}</groupId><artifactId>{name}</artifactId><version>{version}</version></dependency>"
        for group, name, version in _ARTIFACTS
    )
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        Path(folder, "pom.xml").write_text(
            "<project><modelVersion>4.0.0</modelVersion><groupId>local</groupId><artifactId>broker</artifactId>"
            f"<version>1</version><dependencies>{dependencies}</dependencies></project>"
        )
        subprocess.run([maven, "-q", "dependency:copy-dependencies", "-DoutputDirectory=libs"], cwd=folder, check=True)
        with suppress(OSError):  # Another process got there first.
            Path(folder, "libs").rename(jars)
    return jars


class Kafka(Process):
    """`listeners` adds listeners by name, as (security protocol, port); `properties` adds broker settings."""

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        listeners: Mapping[str, tuple[str, int]] | None = None,
        properties: Mapping[str, object] | None = None,
    ) -> None:
        # Only the quick compiler: the broker starts in half the time, and leaves the cores to what is tested.
        java = [require("java", "Java 17 or later"), "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        java += ["-Dlog4j2.level=WARN", "-cp", str(_jars() / "*")]
        port, controller = port or free_port(), free_port()
        self.hosts = f"127.0.0.1:{port}"
        named = {"PLAINTEXT": ("PLAINTEXT", port), "CONTROLLER": ("PLAINTEXT", controller), **(listeners or {})}
        addresses = ",".join(f"{name}://127.0.0.1:{number}" for name, (_, number) in named.items())
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.bootstrap.servers": f"127.0.0.1:{controller}",
            "listeners": addresses,
            "advertised.listeners": addresses,
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, (kind, _) in named.items()),
            "log.dirs": folder / "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "log.cleaner.dedupe.buffer.size": 4 << 20,
            **(properties or {}),
        }
        folder.mkdir(parents=True, exist_ok=True)
        config = folder / "server.properties"
        config.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        formatting = [*java, "kafka.tools.StorageTool", "format", "--standalone", "-g", "-t", _CLUSTER_ID, "-c", config]
        subprocess.run(list(map(str, formatting)), check=True, stdout=subprocess.DEVNULL)
        super().__init__([*java, "kafka.Kafka", config], folder / "kafka.log")

    def is_ready(self) -> bool:
        try:
            admin = KafkaAdminClient(bootstrap_servers=self.hosts, bootstrap_timeout_ms=2000)
        except KafkaError:
            return False
        try:
            return bool(admin.describe_cluster()["brokers"])
        except KafkaError:
            return False
        finally:
            admin.close()


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="groundwatch-kafka-"))
    try:
        with Kafka(folder, port=9092) as broker:
            print(f"Kafka {VERSION} is ready on {broker.hosts}. Ctrl-C ends it and deletes its data.", flush=True)
            broker.child.wait()
    except KeyboardInterrupt:
        pass
    except MissingProgram as error:
        sys.exit(str(error))
    finally:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
