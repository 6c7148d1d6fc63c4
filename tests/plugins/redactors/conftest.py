import os

import pytest


@pytest.fixture(autouse=True)
def bare_environment(monkeypatch):
    """What is secret depends on the environment, so a developer's own must not show."""
    monkeypatch.setattr(os, "environ", {})
