"""Differential equations, fitted to a hidden path through the measurements."""
