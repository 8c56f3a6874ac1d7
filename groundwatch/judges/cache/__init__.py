"""Identical work is judged once."""
