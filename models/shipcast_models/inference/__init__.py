"""Routing inference in NumPy and numba, for workers that import no torch."""
