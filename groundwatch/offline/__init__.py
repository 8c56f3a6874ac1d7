"""Files, golden sets, scorecards and reports."""
