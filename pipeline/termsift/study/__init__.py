"""From a study file to a checked experiment for each cell."""
