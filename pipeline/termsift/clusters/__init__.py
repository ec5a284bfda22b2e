"""Job arrays on batch systems, and the live Dask clusters that termsift starts."""
