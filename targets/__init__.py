"""TargetPacks, as data."""
