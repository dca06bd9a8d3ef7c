"""The Spark side of a forecast: stream the rows, run the passes, and make the tables."""
