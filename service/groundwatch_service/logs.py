"""Logging to standard error: JSON lines, or plain ones on a terminal. Never trace text or secrets."""

import json
import logging
import sys
import traceback
from datetime import UTC, datetime


class _Formatter(logging.Formatter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC)
        line = {"level": record.levelname.lower(), "logger": record.name, "message": record.getMessage()}
        if record.exc_info and record.exc_info[1]:
            # Where it was raised, but not its message, which may quote what was being read.
            error = record.exc_info[1]
            line["exception"] = "".join([*traceback.format_tb(error.__traceback__), type(error).__name__])
        if self._as_json:
            return json.dumps({"time": moment.isoformat(timespec="milliseconds"), **line})
        return (
            f"{moment.astimezone():%H:%M:%S} {line['level']:7} {line['message']}\n{line.get('exception', '')}".strip()
        )


def configure_logging(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json=not sys.stderr.isatty()))
    # Only groundwatch's own loggers follow the level: at debug, the Kafka and OpenAI clients log whole records.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in ("groundwatch", "groundwatch_consumers", "groundwatch_service"):
        logging.getLogger(package).setLevel(level.upper())
    # It logs every retry of an outage that the run loop reports once.
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
