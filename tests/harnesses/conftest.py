import pytest

from tests.support.tools import AGENTS


@pytest.fixture(params=AGENTS)
def harness(request, vendor):
    """Each real CLI. Whatever it sends beyond loopback ends at the mock vendor."""
    return request.param
