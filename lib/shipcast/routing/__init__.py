"""From the order log to a stored routing model."""
