"""Joins spans into traces, and traces into sampled interactions."""
