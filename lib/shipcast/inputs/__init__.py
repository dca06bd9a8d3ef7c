"""Reads, validates and encodes inputs."""
