"""Has moved."""

from termsift.modelling.regression.selection import Selection

__all__ = ["Selection"]
