"""Settings of the pages."""

from groundwatch.options import Options


class PagesOptions(Options):
    pass
