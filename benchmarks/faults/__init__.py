"""Steady traffic through real servers while things break, and a count of what was lost."""
