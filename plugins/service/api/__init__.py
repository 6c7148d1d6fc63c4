"""Version 1 of the API. The web app calls the same functions."""
