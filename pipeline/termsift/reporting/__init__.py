"""The plots, and the HTML page that holds them with the tables."""
