"""What a run has already paid for, kept until the run ends so that an interrupted one can resume."""

import fcntl
import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Any

_VERSION = 1
_KEPT_SECONDS = 2 * 24 * 3600  # Long enough for a daily quota to come back.


class Journal:
    """Never fails a run: where it cannot be written, the run merely cannot resume."""

    def __init__(self, data: Path, name: str) -> None:
        self._path = data / "runs" / f"{name}.v{_VERSION}.jsonl"
        self._file: FileIO | None = None
        self._entries: dict[str, Any] = {}

    @contextmanager
    def open(self, *, fresh: bool) -> Iterator[None]:
        """For one run. The file is deleted unless the run raises."""
        with ExitStack() as stack:
            with suppress(OSError):
                self._delete_stale()
                self._path.parent.mkdir(parents=True, exist_ok=True)
                file = stack.enter_context(FileIO(self._path, "a+"))
                # A run that is still going was not interrupted, and its pipeline may be set up differently.
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._file = file
                if fresh:
                    file.truncate(0)
                self._read(file)
            yield
            if self._file:
                with suppress(OSError):
                    self._file.truncate(0)  # For a run that has just opened it.
                    self._path.unlink()
                    self._path.parent.rmdir()

    def get(self, key: str) -> Any:
        return self._entries.get(key)

    def put(self, key: str, value: object) -> None:
        if self._file:
            with suppress(OSError):
                self._file.write(b"\n" + json.dumps([key, value]).encode())

    def _read(self, file: FileIO) -> None:
        file.seek(0)
        for line in file.readall().splitlines():
            with suppress(ValueError, TypeError):  # A kill may have cut a line short.
                self._entries.update([json.loads(line)])

    def _delete_stale(self) -> None:
        for path in self._path.parent.glob("*.jsonl"):
            if path.stat().st_mtime < time.time() - _KEPT_SECONDS:
                path.unlink()
