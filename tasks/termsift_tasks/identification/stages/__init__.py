"""The stages that follow the first search. Each mends one way in which least squares misleads."""
