"""The arithmetic that turns a judge's verdicts into scores."""
