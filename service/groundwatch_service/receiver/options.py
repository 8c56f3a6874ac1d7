"""Settings of the receiver."""

from groundwatch.options import Options


class ReceiverOptions(Options):
    pass
