"""Which addresses an audit may reach. The decision is tested alone, and then only on servers that the tests run."""

import ipaddress
import select
import socket

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evx.core.errors import EvxError
from evx.plugins.audits import readiness
from evx.plugins.audits.site import visiting
from evx.plugins.service.audits.addresses import Guard, GuardedTransport, eligible, normalized
from tests.plugins.service.samples import ask_audit, finished, ok

LOOPBACK = [ipaddress.ip_network("127.0.0.1/32")]
PRIVATE = """
0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 127.9.9.9 169.254.169.254 172.16.0.1 192.0.0.192 192.0.2.1 192.168.1.1
198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 168.63.129.16 :: ::1 ::7f00:1 ::ffff:10.0.0.1 64:ff9b::a00:1
64:ff9b:1::1 2001::1 2001:db8::1 2002:7f00:1::1 fc00::1 fd00:ec2::254 fe80::1%eth0 fec0::1 ff02::1
""".split()  # noqa: SIM905


@pytest.fixture
def bystander():
    """A listener of the test's own, on an address that no test allows."""
    with socket.create_server(("127.0.0.2", 0)) as listener:
        yield listener.getsockname()[1]
        assert not select.select([listener], [], [], 0)[0], "Something connected to it."


def test_only_public_addresses_are_eligible():
    assert [address for address in PRIVATE if eligible(address, [])] == []
    assert all(eligible(address, []) for address in ("93.184.216.34", "2606:2800:220:1::1", "::ffff:93.184.216.34"))
    assert [address for address in PRIVATE if eligible(address, [ipaddress.ip_network("10.1.0.0/16")])] == ["10.1.2.3"]


@given(st.ip_addresses(v=4))
def test_an_address_is_judged_alike_inside_an_ipv6_one(address):
    assert {eligible(f"{prefix}{address}", []) for prefix in ("", "::ffff:", "64:ff9b::")} in ({True}, {False})


@pytest.mark.parametrize(
    ("typed", "site"),
    [
        (" HTTPS://Docs.Example:443#top ", "https://docs.example/"),
        ("http://docs.example:8080/A/../B c?b=1&a=2#x", "http://docs.example:8080/B%20c?b=1&a=2"),
        ("https://bücher.example/docs/", "https://xn--bcher-kva.example/docs/"),
        ("http://[::1]:80/", "http://[::1]/"),
    ],
)
def test_a_url_has_one_spelling(typed, site):
    assert normalized(typed) == site


@pytest.mark.parametrize(
    "typed",
    [
        "",
        "/etc",
        ".",
        "docs.example",
        "file:///etc",
        "ftp://a.example",
        "https://",
        "https://me:pw@a.example",
        "http://a.example:0",
        "http://a.example:70000",
        "http://a.example/\0",
        "http://a.example/" + "x" * 2000,
    ],
)
def test_only_a_web_url_without_a_login_is_a_site(typed):
    with pytest.raises(EvxError) as raised:
        normalized(typed)
    assert raised.value.code == "url_invalid"


@given(st.text() | st.from_regex(r"https?://[\w.%\[\]:-]{0,12}(/\S{0,8})?", fullmatch=True))
def test_normalizing_refuses_or_settles(typed):
    try:
        site = normalized(typed)
    except EvxError:
        return
    assert normalized(site) == site and site.isascii()


@pytest.mark.parametrize("host", ["127.0.0.2", "2130706434", "0x7f.2", "[::ffff:127.0.0.2]"])
def test_no_spelling_of_an_address_passes(host, bystander):
    guard = Guard(LOOPBACK)
    with pytest.raises(httpx.ConnectError), httpx.Client(transport=GuardedTransport(guard)) as client:
        client.get(f"http://{host}:{bystander}/")
    assert guard.refused


def test_a_name_is_judged_anew_for_each_connection(site):
    port, answers = httpx.URL(site.url).port, iter([["127.0.0.2", "127.0.0.1"], ["127.0.0.2"]])
    with socket.create_server(("127.0.0.2", port)) as listener:
        with httpx.Client(transport=GuardedTransport(Guard(LOOPBACK, lambda *_: next(answers)))) as client:
            assert client.get(f"http://docs.example:{port}/").is_success
            with pytest.raises(httpx.ConnectError, match="not public"):
                client.get(f"http://docs.example:{port}/")
        assert not select.select([listener], [], [], 0)[0]
    assert [asked.headers["host"] for asked in site.asked] == [f"docs.example:{port}"]


def test_neither_a_redirect_nor_a_link_nor_a_proxy_leads_past_the_guard(site, bystander, monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, f"http://127.0.0.2:{bystander}")
    site.files["/openapi.json"] = 302, "", {"Location": f"http://inner.docs.example:{bystander}/"}
    site.files["/llms.txt"] = f"# Quill\n\n- [Guide](http://inner.docs.example:{bystander}/guide)\n"
    guard = Guard(LOOPBACK, lambda host, _: ["127.0.0.1" if host == "docs.example" else "127.0.0.2"])
    with visiting(site.url.replace("127.0.0.1", "docs.example"), transport=GuardedTransport(guard)) as opened:
        checks = {check.id: check.status for check in readiness.audit(opened).checks}
    assert (checks["llms-txt"], checks["llms-txt-links"], checks["openapi"]) == ("pass", "error", "error")


def test_the_service_fails_an_audit_that_is_redirected_out_of_bounds(on_sqlite, site, bystander):
    site.files["/"] = 302, "", {"Location": f"http://127.0.0.2:{bystander}/"}
    api = on_sqlite.api(on_sqlite.account().token)
    report = finished(api, ok(ask_audit(api, site.url)))
    assert (report["status"], report["error"]["code"], report["audit"]) == ("failed", "address_ineligible", None)
    assert "127.0.0.2" not in str(report)
