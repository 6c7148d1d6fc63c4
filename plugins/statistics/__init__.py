"""What can be concluded from trials."""
