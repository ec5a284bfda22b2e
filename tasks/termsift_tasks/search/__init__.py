"""The selection algorithms, their criteria and the contract that they share."""
