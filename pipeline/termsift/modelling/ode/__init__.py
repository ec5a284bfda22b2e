"""Differential equations for the rate of each output."""

lazy from termsift.modelling.ode.estimator import ODE

__all__ = ["ODE"]
