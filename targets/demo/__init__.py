"""Notes, a made-up product with four surfaces and a flaw in three of them."""
