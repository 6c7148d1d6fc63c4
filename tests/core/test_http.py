import gzip

import pytest

from evx.core.kit import http
from tests.support.docs_site import pages, serving

PACKED = {"Content-Encoding": "gzip"}


@pytest.fixture(scope="module")
def client():
    files = {
        "/fits": (200, gzip.compress(b"a" * 3_000_000), PACKED),
        "/unfolds": (200, gzip.compress(b"a" * 50_000_000), PACKED),
        "/long": b"a" * 5_000_000,
        "/moved": (302, "", {"Location": "/fits"}),
    }
    with (
        serving(pages(files)) as server,
        http.client(base_url=server.url, max_bytes=4_000_000, trust_env=False) as made,
    ):
        yield made


def test_a_body_within_the_limit_is_inflated_whole(client):
    assert client.get("/fits").content == b"a" * 3_000_000


@pytest.mark.parametrize("path", ["/unfolds", "/long"])
def test_a_body_past_the_limit_is_refused(client, path):
    with pytest.raises(http.TooLarge):
        client.get(path)


def test_a_redirect_is_not_followed(client):
    assert client.get("/moved").status_code == 302
