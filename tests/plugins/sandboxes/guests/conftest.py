import pytest

from tests.support import podman as podmans


@pytest.fixture(scope="session")
def store():
    with podmans.started() as podman:
        yield podman


@pytest.fixture
def podman(store, user, monkeypatch):
    """Podman, for the `evx` command and for this process."""
    for name, value in store.env.items():
        monkeypatch.setenv(name, value)
    user.env |= store.env
    return store


@pytest.fixture
def compose(podman, user, monkeypatch):
    user.env["PATH"] += f":{podmans.compose_path()}"
    monkeypatch.setenv("PATH", user.env["PATH"])
