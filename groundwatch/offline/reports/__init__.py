"""Scorecards and comparisons for the terminal, CI, pull requests and the browser."""
