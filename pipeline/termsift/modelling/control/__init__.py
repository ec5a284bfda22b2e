"""What control engineers ask of any dynamic model."""
