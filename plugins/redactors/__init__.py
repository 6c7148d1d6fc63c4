"""Redactor plugins: each knows some secrets, or knows what some look like."""
