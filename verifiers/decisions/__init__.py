"""Decision evals: typed questions about a trace, which a backend answers with probabilities."""
