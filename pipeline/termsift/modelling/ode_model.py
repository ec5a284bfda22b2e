"""Has moved."""

from termsift.modelling.ode.model import OdeModel, Run

__all__ = ["OdeModel", "Run"]
