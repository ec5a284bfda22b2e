"""Regression: the choice among the columns of a table."""
