import pytest

from evx.verifiers.decisions import personal


@pytest.fixture(autouse=True)
def patterns_only(monkeypatch):
    """The same results whether or not Presidio is installed."""
    monkeypatch.setenv("EVX_PII_DETECTOR", "patterns")
    personal.usual_detector.cache_clear()
