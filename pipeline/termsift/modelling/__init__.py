"""One model from one set of data."""
