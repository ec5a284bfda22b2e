"""Statistics that are taken of each block of results, and then added up."""
