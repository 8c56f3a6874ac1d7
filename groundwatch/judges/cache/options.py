"""Settings of the verdict cache."""

from pydantic import PositiveFloat, PositiveInt

from groundwatch.options import Options


class CacheOptions(Options):
    enabled: bool = True
    """Judge identical work once."""
    shared: bool = True
    """Keep the cache in Redis, if there is one. Verdicts quote trace text; switch this off to keep it out of Redis."""
    entries: PositiveInt = 20_000
    """The most verdicts kept, and in a process at most 8 MiB of them. The oldest go first."""
    ttl_seconds: PositiveFloat = 86_400
    """How long a verdict is kept."""
