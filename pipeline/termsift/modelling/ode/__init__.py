"""Differential equations for the rate of each output."""
