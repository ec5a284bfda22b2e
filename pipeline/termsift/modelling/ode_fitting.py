"""Has moved."""

from termsift.modelling.ode.training import OdeTraining as OdeFit

__all__ = ["OdeFit"]
