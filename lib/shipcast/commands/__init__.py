"""One module for each command, which the CLI and the Python API share."""
