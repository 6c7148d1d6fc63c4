"""The web app: pages made on the server, from the same functions as the API."""
