"""The simplex reproduction genetic algorithm of Grüter and Vesin."""
