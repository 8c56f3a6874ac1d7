"""Settings of the local judge."""

from groundwatch.options import Options


class LocalOptions(Options):
    pass
