"""Settings for tokens and TLS."""

from groundwatch.options import Options


class AccessOptions(Options):
    pass
