"""NARX models: equations for the next sample of each output."""

lazy from termsift.modelling.narx.estimator import NARX

__all__ = ["NARX"]
