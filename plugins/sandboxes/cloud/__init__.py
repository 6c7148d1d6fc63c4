"""Sandboxes on other people's machines. Each needs its extra."""
