"""The settings, and reading them from a file, variables and flags."""
