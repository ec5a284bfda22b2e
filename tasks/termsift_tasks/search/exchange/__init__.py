"""The exchange search: a tabu search over additions, removals and swaps."""
