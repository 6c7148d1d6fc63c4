"""Executor plugins: the workers that carry out trials."""
