"""Settings of the monitor."""

from groundwatch.options import Options


class MonitorOptions(Options):
    pass
