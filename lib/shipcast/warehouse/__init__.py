"""What Shipcast keeps: Delta tables, the runs that publish them, and scratch files."""
