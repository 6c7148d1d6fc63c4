"""What each agent loads when a user starts it in a folder, for `evx context scan`."""
