"""The exchange search: additions, removals and swaps, restarted from perturbed models."""
