"""Website audits that the service runs for its accounts."""
