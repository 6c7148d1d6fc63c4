"""Surface plugins: the ways in to a product."""
