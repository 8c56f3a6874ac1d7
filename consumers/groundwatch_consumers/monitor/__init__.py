"""Stores evaluations, watches them for drift and tells people."""
