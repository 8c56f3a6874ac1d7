"""Settings of the openai judge."""

from groundwatch.options import Options


class LlmOptions(Options):
    pass
