"""A trace that trips a bug would trip it again in every replay, so it is counted and passed over."""

import logging

from groundwatch.records import Skip

logger = logging.getLogger(__name__)

_logged: set[type[Exception]] = set()


def skip_after_bug(trace_id: str, error: Exception) -> Skip:
    """Each kind of error is logged once, since it may strike every trace."""
    if type(error) not in _logged:
        _logged.add(type(error))
        logger.error("The assembler passes over traces that it fails on, such as %s.", trace_id, exc_info=error)
    advice = f"groundwatch failed on this trace with {type(error).__name__}. The assembler's log shows where."
    return Skip(trace_id=trace_id, reason="incomplete", advice=advice)
