import pytest

from evx.plugins.demo.surfaces import notes as running_notes
from tests.support.shop import Desk, Shop


@pytest.fixture
def shop():
    with Shop() as mock:
        yield mock


@pytest.fixture
def desk(user, shop):
    return Desk(user, shop)


@pytest.fixture
def notes(user):
    """The demo product. Gives its pack."""
    with running_notes(user.folder / "notes") as env:
        user.env |= env
        yield user.folder / "notes/pack.yaml"
