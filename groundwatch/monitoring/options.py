"""Settings of the drift detector."""

from groundwatch.options import Options


class DriftOptions(Options):
    pass
