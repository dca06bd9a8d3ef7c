"""From the shipment log to a stored delivery model, and from that to each order's mode."""
