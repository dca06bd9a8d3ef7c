"""Each table's declaration, and steps on DataFrames and files that any subject needs."""
