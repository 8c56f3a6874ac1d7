"""Evaluations, incidents and counts, in SQLite or PostgreSQL."""
