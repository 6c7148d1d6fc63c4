"""What several plugin folders share. The kernel never imports it."""
