import json

import pytest

from tests.support.docs_site import pages, serving
from tests.support.postgres import running_postgres
from tests.support.service import fresh_database, running_service
from tests.support.user import User

HOME = "<!doctype html><html><body><main>Quill turns notes into invoices.</main></body></html>"


@pytest.fixture(scope="package")
def postgres():
    with running_postgres() as url:
        yield url


@pytest.fixture(scope="package")
def on_sqlite(tmp_path_factory):
    with running_service(tmp_path_factory.mktemp("sqlite")) as service:
        yield service
        assert "Traceback" not in service.log


@pytest.fixture(scope="package")
def on_postgres(tmp_path_factory, postgres):
    """Two processes, so that nothing can lean on a lock in memory."""
    with fresh_database(postgres) as url, running_service(tmp_path_factory.mktemp("pg"), url, "--workers=2") as service:
        yield service
        assert "Traceback" not in service.log


@pytest.fixture(params=["sqlite", "postgres"])
def service(request):
    return request.getfixturevalue(f"on_{request.param}")


@pytest.fixture(scope="package")
def run(tmp_path_factory):
    """The folder of a real run, of the keyless template with two pairs."""
    user = User(tmp_path_factory.mktemp("run"))
    user.json("experiment", "init", "study")
    manifest = user.folder / "study/manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"repetitions": 2}))
    user.json("experiment", "run", manifest, "--output", "results")
    return user.folder / "results"


@pytest.fixture
def site():
    """A site whose `files` a test may change."""
    files = {"/": HOME}
    with serving(pages(files)) as server:
        server.files = files
        yield server
