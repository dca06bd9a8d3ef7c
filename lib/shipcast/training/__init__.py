"""What training the routing and the delivery models share: splits, placement, stored files and versions."""
