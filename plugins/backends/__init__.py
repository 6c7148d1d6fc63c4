"""Models that answer judgment questions."""
