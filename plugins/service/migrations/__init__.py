"""Alembic's revisions. `evx serve` applies them as it starts."""
