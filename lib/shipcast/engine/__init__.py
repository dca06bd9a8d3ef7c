"""Simulate one bucket of SKUs on arrays. Workers import it, so it needs no torch, Spark or pydantic."""
