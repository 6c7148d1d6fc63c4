import signal
import subprocess

import hypothesis
import pytest

pytest.register_assert_rewrite("tests.support")

from evx.plugins.testing import Say, ScriptedModel  # noqa: E402
from tests.support import tools  # noqa: E402
from tests.support.study import Study  # noqa: E402
from tests.support.user import User  # noqa: E402
from tests.support.vendor import vendor_for  # noqa: E402

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=100,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it, and so would what it starts.


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)


@pytest.fixture
def model():
    """A scripted model. Set its `script`."""
    with ScriptedModel([Say("42")]) as scripted:
        yield scripted


@pytest.fixture
def vendor(user, model):
    with vendor_for(user, model) as mock:
        yield mock


@pytest.fixture
def study(user):
    return Study(user)


@pytest.fixture(scope="session")
def bubblewrap():
    tools.program("strace")
    if subprocess.run([tools.program("bwrap"), "--unshare-all", "--ro-bind", "/", "/", "true"]).returncode:
        tools.unavailable("user namespaces")
