import pytest

from evx.plugins.testing import Say, ScriptedModel


@pytest.fixture
def server():
    """A loopback server of the test's own. It answers any GET with words about the scripted model."""
    with ScriptedModel([Say("")]) as own:
        own.address = own.url.removeprefix("http://")
        yield own
