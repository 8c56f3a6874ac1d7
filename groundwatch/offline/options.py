"""Settings of offline runs."""

from groundwatch.options import Options


class OfflineOptions(Options):
    pass
