"""A simulated retailer whose router is known, so that forecasts can be checked against the truth."""
