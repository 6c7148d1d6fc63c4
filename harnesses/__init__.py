"""Harness plugins: each starts one coding agent and reads its stream."""
