"""Sandbox plugins: the places where agents run."""
