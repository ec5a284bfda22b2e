"""From a study to chunks, blocks and a Dask graph."""
