"""Has moved."""

from termsift.modelling.narx.training import NarxTraining as Fit

__all__ = ["Fit"]
