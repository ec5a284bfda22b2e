"""Replications from start to finish: draw the data, search, and score what was found."""
