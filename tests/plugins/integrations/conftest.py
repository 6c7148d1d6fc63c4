import pytest

from tests.support.inside import Insider


@pytest.fixture
def user(tmp_path):
    return Insider(tmp_path)
