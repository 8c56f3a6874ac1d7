"""The groundwatch command and its server."""
