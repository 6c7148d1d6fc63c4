import gzip

import httpx
import pytest

from evx.core.kit import http
from evx.core.kit.pack import Connection
from evx.core.kit.product import product_for
from evx.plugins.sandboxes.network.serving import outbound
from evx.plugins.suites import own_agents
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


def test_this_machine_is_reached_without_the_proxy(monkeypatch):
    with serving(pages({})) as proxy, serving(pages({"/": "own"})) as server:
        for name in ("http_proxy", "HTTP_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        with http.client() as made:
            assert made.get(server.url).text == "own"


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "1.5"}, 1.5),
        ({"Retry-After": "1", "Retry-After-Ms": "250"}, 0.25),
        ({"Retry-After": "Sun, 06 Nov 1994 08:49:37 GMT"}, 0),
        ({"Retry-After": "soon"}, None),
        ({"Retry-After": "9" * 400}, None),
        ({}, None),
    ],
)
def test_a_pause_is_read_in_each_form(headers, seconds):
    assert http.retry_after(httpx.Response(429, headers=headers)) == seconds


def test_a_client_that_trials_share_keeps_no_session():
    with serving(pages({"/": (200, "", {"Set-Cookie": "session=1"})})) as server:
        for client in (own_agents._client(), product_for(Connection())._client, outbound("127.0.0.1")):
            client.get(server.url)
            client.get(server.url)
    assert [asked.headers.get("cookie") for asked in server.asked] == [None] * 6
