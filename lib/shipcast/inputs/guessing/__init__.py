"""Guesses which input each of a user's tables is, and which of its columns are which, for `init`."""
