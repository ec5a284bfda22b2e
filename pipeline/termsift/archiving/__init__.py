"""A study in one file that others can check."""
