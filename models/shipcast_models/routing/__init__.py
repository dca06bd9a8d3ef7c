"""The router emulator: which of its candidate FCs an order line goes to."""
