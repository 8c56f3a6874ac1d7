"""What a run has already paid for, kept until the run ends so that an interrupted one can resume."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

_VERSION = 1
_KEPT_SECONDS = 2 * 24 * 3600  # Long enough for a daily quota to come back.


class Journal:
    """Never fails a run: where it cannot be written, the run merely cannot resume."""

    def __init__(self, data: Path, name: str) -> None:
        self._path = data / "runs" / f"{name}.v{_VERSION}.jsonl"
        self._entries: dict[str, Any] = {}
        with suppress(OSError):
            for other in self._path.parent.glob("*.jsonl"):
                if other.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    other.unlink()
            for line in self._path.read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # A kill may have cut a line short.
                    self._entries.update([json.loads(line)])

    def get(self, key: str) -> Any:
        return self._entries.get(key)

    def put(self, key: str, value: object) -> None:
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("a") as file:
                file.write("\n" + json.dumps([key, value]))

    def clear(self) -> None:
        self._entries.clear()
        with suppress(OSError):
            self._path.unlink(missing_ok=True)
            self._path.parent.rmdir()
