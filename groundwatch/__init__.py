"""Online evaluation of RAG applications.

The names in `__all__` are the public Python surface. Every module below this one is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from groundwatch.errors import GroundwatchError

if TYPE_CHECKING:
    from groundwatch.metrics.metric import Inquiry, Metric
    from groundwatch.offline.api import aevaluate, ascore, evaluate, score
    from groundwatch.recorder import Recorder
    from groundwatch.records import Chunk, Score

__all__ = [
    "Chunk",
    "GroundwatchError",
    "Inquiry",
    "Metric",
    "Recorder",
    "Score",
    "aevaluate",
    "ascore",
    "evaluate",
    "score",
]

# Imported on first use, so that an app that only records pays for nothing else.
_HOMES = {
    "metrics.metric": ("Inquiry", "Metric"),
    "offline.api": ("aevaluate", "ascore", "evaluate", "score"),
    "recorder": ("Recorder",),
    "records": ("Chunk", "Score"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
