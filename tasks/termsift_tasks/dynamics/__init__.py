"""One polynomial model of measured signals: choosing it, running it and testing it."""
