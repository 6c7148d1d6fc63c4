"""One folder for each capability that is no harness, surface, verifier or target."""
