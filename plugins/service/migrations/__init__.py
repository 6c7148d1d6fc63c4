"""Alembic's revisions. `evx serve` applies them as it starts.

They run with foreign keys on, so in SQLite a batch operation that remakes a table deletes the rows that refer to it.
"""
