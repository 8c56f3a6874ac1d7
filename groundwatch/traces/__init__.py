"""From OTLP spans and logs to interactions."""
