"""Settings of the scorer."""

from pydantic import PositiveFloat, PositiveInt

from groundwatch.options import Options


class ScorerOptions(Options):
    max_in_flight: PositiveInt = 256
    """Interactions that one scorer judges at once. The limiter may allow fewer calls."""
    shed: bool = True
    """Thin a backlog evenly once it is older than `max_lag_seconds`. What is shed is stored for a backfill."""
    max_lag_seconds: PositiveFloat = 900
    """How far scoring may fall behind before it sheds."""
