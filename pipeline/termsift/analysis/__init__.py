"""From stored results to conclusions: one pass over the chunks gives tables with their errors."""
