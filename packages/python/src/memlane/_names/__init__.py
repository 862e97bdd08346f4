"""Keys that are found by name."""
