"""Fitted models as values: what they predict, and how they run. None knows of its training."""
