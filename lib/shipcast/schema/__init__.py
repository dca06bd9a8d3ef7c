"""Declares the input and output tables, the form of keys, and the size limits."""
