"""Settings of the limiter."""

from pydantic import PositiveFloat

from groundwatch.options import Options


class LimitOptions(Options):
    rpm: PositiveFloat | None = None
    """Requests a minute."""
    tpm: PositiveFloat | None = None
    """Tokens a minute."""
