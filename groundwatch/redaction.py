"""Replaces personal data and secrets with placeholders."""

from groundwatch.options import Options


class RedactionOptions(Options):
    pass
