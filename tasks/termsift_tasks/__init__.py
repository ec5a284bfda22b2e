"""The pure core: data in, selected terms out, a batch of replications at a time.

It reads no files, holds no state and knows nothing of Dask, xarray or Zarr.
"""
