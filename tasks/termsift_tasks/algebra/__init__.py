"""Least squares on candidates that are never stored."""
