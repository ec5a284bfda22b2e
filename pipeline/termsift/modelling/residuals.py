"""Has moved."""

from termsift.modelling.narx.residuals import ResidualTests

__all__ = ["ResidualTests"]
