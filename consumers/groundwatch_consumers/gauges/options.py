"""Settings of the gauges."""

from groundwatch.options import Options


class GaugeOptions(Options):
    pass
