"""What-ifs, checked against the inputs and turned into arrays."""
