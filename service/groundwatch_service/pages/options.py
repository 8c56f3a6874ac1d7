"""Settings of the pages."""

from typing import Annotated

from pydantic import PositiveInt, StringConstraints

from groundwatch.options import Options


class PagesOptions(Options):
    trace_url: Annotated[str, StringConstraints(pattern=r"^https?://")] | None = None
    """A link to a trace in your own backend, with `{trace_id}` and, if it needs them, `{span_id}` and `{app}`."""
    spot_check_days: PositiveInt = 7
    """Spot checks are drawn from so many days of traffic, and the corrected pass rate is about the same days."""
