"""Verifier plugins: each turns one kind of check into a verdict."""
