"""Settings of the limiter."""

from pydantic import Field, PositiveFloat, PositiveInt

from groundwatch.options import Options


class LimitOptions(Options):
    rpm: PositiveFloat | None = None
    """Requests a minute, for each model."""
    tpm: PositiveFloat | None = None
    """Tokens a minute, for each model."""
    rpd: PositiveFloat | None = None
    """Requests in a UTC day, for each model."""
    tpd: PositiveFloat | None = None
    """Tokens in a UTC day, for each model."""
    in_flight: PositiveInt | None = None
    """Calls in flight to each model, over all workers. By default each worker makes up to 256."""
    daily_spend: PositiveFloat | None = None
    """The most to spend at the provider in a UTC day, in the currency of the prices. It is paced over the day."""
    learned_share: float = Field(default=0.5, gt=0, le=1)
    """The share of the provider's advertised limits to take when no rate is set here."""
    fallback_workers: PositiveInt = 4
    """While Redis is down, each worker takes one part in this many, or in as many as it last saw if that is more."""
