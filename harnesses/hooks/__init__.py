"""What each agent gives to hooks and scripts, for `evx hooks`."""
