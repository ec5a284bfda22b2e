"""From stored results to conclusions: `scan` feeds the `tallies`, and `display` words them."""
