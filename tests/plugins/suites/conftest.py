import pytest

from tests.plugins.suites.support import Suite


@pytest.fixture
def suite(user):
    return Suite(user)
