import hypothesis
import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support.study import Study  # noqa: E402
from tests.support.user import User  # noqa: E402

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=100,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)


@pytest.fixture
def study(user):
    return Study(user)
