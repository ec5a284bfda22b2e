"""Results in Zarr."""
