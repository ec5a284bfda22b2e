"""Has moved."""

from termsift.modelling.narx.stability import RARE

__all__ = ["RARE"]
