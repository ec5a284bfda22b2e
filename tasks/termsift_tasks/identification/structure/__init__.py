"""The lags, dead times and degree, where the user gave none."""
