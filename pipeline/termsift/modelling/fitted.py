"""Has moved."""

from termsift.modelling.narx.model import NarxModel as FittedModel
from termsift.modelling.remarks import PoorFitWarning

__all__ = ["FittedModel", "PoorFitWarning"]
