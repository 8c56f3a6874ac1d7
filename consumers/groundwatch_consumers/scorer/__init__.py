"""Judges interactions and publishes their evaluations."""
