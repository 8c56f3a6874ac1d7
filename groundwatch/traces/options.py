"""Settings for reading traces."""

from groundwatch.options import Options


class ExtractionOptions(Options):
    pass
