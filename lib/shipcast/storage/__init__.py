"""Paths on disk or in an object store, and temporary files."""
