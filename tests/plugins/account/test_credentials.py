"""Where a token is kept, and where it may go. The services here are mocks."""

import json
import socket
import stat
import threading
import time

import pytest

from evx.plugins.account import device
from tests.plugins.account.conftest import TOKEN, keep_login, run_arguments

EMPTY = {"/projects": {"items": []}}
NEEDS_ORIGIN = [
    *("auth login", "auth status", "auth tokens", "auth logout", "projects list", "experiment list", "interfaces list"),
    *("reports list", "reports get R", "vibecheck http://127.0.0.1:1", "telemetry list", "api GET /account"),
]


def bearers(server):
    return [asked.headers.get("authorization", "").removeprefix("Bearer ") for asked in server.asked]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("command", NEEDS_ORIGIN)
def test_there_is_no_default_origin(user, wire, command):
    error = user.error(*command.split())

    assert error["code"] == "origin_required" and "EVX_API_ORIGIN" in error["fix"] and not wire.sent


def test_a_run_without_a_login_contacts_nothing_and_loads_no_http_client(user, study, mock):
    server = mock({})
    user.env |= {"EVX_API_ORIGIN": server.url, "PYTHONPROFILEIMPORTTIME": "1"}
    keep_login(user, "https://127.0.0.1:1")

    done = user.run(*run_arguments(study, "--api-origin", server.url), prefix=())

    assert json.loads(done.stdout)["cloud"] == {"status": "local-only", "reason": "not-authenticated"}
    assert "evx.plugins.account.saving" in done.stderr and "httpx" not in done.stderr and not server.asked


@pytest.mark.parametrize(
    ("variables", "place"),
    [
        ({}, "home/.config/evx"),
        ({"XDG_CONFIG_HOME": "xdg"}, "xdg/evx"),
        ({"XDG_CONFIG_HOME": "xdg", "EVX_CONFIG_HOME": "own"}, "own"),
    ],
)
def test_login_opens_the_page_waits_for_approval_and_saves_privately(user, mock, monkeypatch, variables, place):
    polls = iter([(400, {"error": "authorization_pending"}), (400, {"error": "slow_down"}), {"access_token": TOKEN}])
    server = device_server(mock, lambda asked: next(polls))
    opened, pauses, folder = [], [], user.folder / place
    monkeypatch.setattr(device.webbrowser, "open", opened.append)
    monkeypatch.setattr(device.time, "sleep", pauses.append)
    user.env |= {name: str(user.folder / value) for name, value in variables.items()}
    folder.mkdir(0o755, parents=True)

    done = user.run("auth", "login", "--api-origin", server.url)

    assert "WDJB-MJHT" in done.stderr and TOKEN not in done.stdout + done.stderr
    assert opened == [f"{server.url}/device"] and pauses == [1, 1, 6]
    assert [mode(folder), *map(mode, folder.iterdir())] == [0o700, 0o600]
    assert user.json("auth", "status")["apiOrigin"] == server.url and bearers(server)[-1] == TOKEN


def device_server(mock, poll, page=None):
    def begin(asked):
        codes = {"device_code": "d", "user_code": "WDJB-MJHT", "expires_in": 60, "interval": 1}
        return codes | {"verification_uri": page or f"{server.url}/device"}

    server = mock({"/auth/device": begin, "/auth/device/token": poll, "/account": {"id": "a"}})
    return server


@pytest.mark.parametrize(
    ("said", "page", "code"),
    [
        ("access_denied", None, "access_denied"),
        ("expired_token", None, "device_code_expired"),
        ("authorization_pending", "https://127.0.0.1:1/device", "origin_mismatch"),
    ],
)
def test_a_login_that_is_not_approved_saves_nothing(user, mock, monkeypatch, said, page, code):
    server, opened = device_server(mock, (400, {"error": said}), page), []
    monkeypatch.setattr(device.webbrowser, "open", opened.append)
    monkeypatch.setattr(device.time, "sleep", lambda seconds: None)

    error = user.error("auth", "login", "--api-origin", server.url, *([] if page else ["--no-browser"]))

    assert error["code"] == code and not opened and not list(user.home.rglob("*.json"))


def test_each_origin_gets_only_its_own_token(user, mock):
    first, second, third = mock(EMPTY), mock(EMPTY), mock(EMPTY)
    keep_login(user, first.url, "one")
    keep_login(user, second.url, "two")

    assert user.error("projects", "list")["code"] == "origin_required"
    user.env["EVX_API_ORIGIN"] = first.url.upper() + "/"
    user.json("projects", "list")
    user.json("projects", "list", "--api-origin", second.url)
    user.json("api", "GET", "/projects", "--api-origin", third.url)

    assert (bearers(first), bearers(second), bearers(third)) == (["one"], ["two"], [""])


def test_the_environments_token_overrides_the_login_and_stays_with_its_origin(user, mock):
    home, other = mock(EMPTY), mock(EMPTY | {"/reports/r": {}})
    keep_login(user, home.url, "saved")
    user.env["EVX_TOKEN"] = TOKEN + "\n"

    assert user.error("projects", "list")["code"] == "origin_required"
    assert user.error("projects", "list", "--api-origin", other.url)["code"] == "origin_required"
    user.env["EVX_API_ORIGIN"] = home.url
    user.json("projects", "list")
    assert user.error("projects", "list", "--api-origin", other.url)["code"] == "origin_mismatch"
    user.json("reports", "get", "r", "--api-origin", other.url)

    assert (bearers(home), bearers(other)) == ([TOKEN], [""])


def test_http_is_only_for_anonymous_requests_on_loopback(user, mock, wire):
    server = mock({"/reports": (202, {"id": "r", "status": "queued"})}, tls=False)
    user.env["EVX_API_ORIGIN"] = server.url

    assert user.json("vibecheck", server.url)["status"] == "queued"
    refused = [user.error(*command.split()) for command in ("auth login", "api POST /auth/device", "projects list")]
    refused += [user.error("api", "POST", "/%61uth/device")]
    refused += [user.error("reports", "get", "r", "--api-origin", "http://evx.invalid")]
    user.env["EVX_TOKEN"] = TOKEN
    refused += [user.error("api", "GET", "/account")]

    assert {error["code"] for error in refused} == {"https_required"}
    assert bearers(server) == [""] and wire.sent == ["POST /reports"]


@pytest.mark.parametrize("origin", ["", "127.0.0.1:1", "https://me:secret@127.0.0.1:1", "https://127.0.0.1:1/v1"])
def test_what_is_no_origin_is_refused(user, origin):
    error = user.error("projects", "list", "--api-origin", origin)

    assert error["code"] == "origin_invalid" and "secret" not in json.dumps(error)


def test_a_certificate_must_be_trusted(user, mock):
    server = mock(EMPTY)
    keep_login(user, server.url)
    del user.env["SSL_CERT_FILE"]

    error = user.error("projects", "list")

    assert error["code"] == "certificate_untrusted" and "SSL_CERT_FILE" in error["fix"] and not server.asked
    user.env["SSL_CERT_FILE"] = "missing.pem"
    assert "missing.pem" in user.error("projects", "list")["message"]


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirect_is_refused(user, mock, status):
    target = mock(EMPTY)
    keep_login(user, mock({"/projects": (status, "", {"Location": f"{target.url}/api/v1/projects"})}).url)

    assert user.error("projects", "list")["code"] == "redirect_refused" and not target.asked


def test_a_saved_login_that_cannot_be_used_says_why(user, mock):
    server = mock(EMPTY)
    path = keep_login(user, server.url, expires_at="2020-01-01T00:00:00Z")

    error = user.error("projects", "list")
    assert error["code"] == "login_expired" and error["fix"].startswith("evx auth login")
    keep_login(user, server.url).chmod(0o644)
    assert user.error("projects", "list")["code"] == "login_exposed"
    keep_login(user, "https://127.0.0.1:1").replace(path)
    assert user.error("projects", "list", "--api-origin", server.url)["code"] == "login_damaged"
    user.env["EVX_CONFIG_HOME"] = "relative"
    assert user.error("projects", "list")["code"] == "config_invalid" and not server.asked


def test_logout_keeps_the_file_until_the_token_is_revoked(user, mock):
    server = mock({"/auth/token": (503, {"error": {"code": "unavailable", "message": "Down."}})})
    path = keep_login(user, server.url)

    assert user.error("auth", "logout")["code"] == "unavailable"
    user.env["EVX_TOKEN"] = "other"
    for flags in ([], ["--local"]):
        assert "evx api DELETE /auth/token" in user.error("auth", "logout", *flags)["fix"]
    assert path.exists()
    del user.env["EVX_TOKEN"]

    assert not user.json("auth", "logout", "--local")["revoked"] and not path.exists() and len(server.asked) == 1


@pytest.mark.parametrize(
    ("reply", "code", "details"),
    [
        (
            (429, {"error": {"code": "rate_limited", "message": "Wait."}}, {"Retry-After": "7"}),
            "rate_limited",
            {"status": 429, "retryAfterSeconds": 7, "delivery": "refused"},
        ),
        ((502, "<html>Bad gateway"), "http_error", {"status": 502, "delivery": "unconfirmed"}),
        ((200, "<html>Welcome"), "response_invalid", {"delivery": "unconfirmed"}),
    ],
)
def test_a_write_is_sent_once_and_its_error_is_structured(user, mock, reply, code, details):
    server = mock({"/projects": reply})
    keep_login(user, server.url)

    error = user.error("projects", "create", "--name", "x")

    assert (error["code"], error["details"], len(server.asked)) == (code, details, 1)


def test_the_timeout_bounds_a_reply_that_trickles_in(user):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        done = threading.Event()

        def trickle():
            with listener.accept()[0] as peer:
                peer.sendall(b"HTTP/1.1 200 OK\r\nX: ")
                while not done.wait(0.02):
                    peer.sendall(b"x")

        threading.Thread(target=trickle, daemon=True).start()
        origin, begun = f"http://127.0.0.1:{listener.getsockname()[1]}", time.monotonic()
        error = user.error("api", "POST", "/reports", "--api-origin", origin, "--timeout", 0.5)
        done.set()

    assert error["code"] == "request_timeout" and time.monotonic() - begun < 25
    assert error["details"]["delivery"] == "unconfirmed"
    assert user.error("api", "GET", "/x", "--timeout", "nan")["code"] == "usage"


def test_paths_and_ids_stay_below_the_api(user, mock):
    server = mock({"/account": {"name": "\x1b[2J\x9b"}})
    keep_login(user, server.url)

    for path in ("https://127.0.0.1:1/api/v1/account", "//127.0.0.1:1/x", "/../login", "/%2e%2e/login", "/a\r\nb"):
        assert user.error("api", "GET", path)["code"] == "usage"
    assert "tokens create" in user.error("api", "POST", "/auth/tokens")["fix"]
    assert user.error("reports", "get", "..")["code"] == "usage" and not server.asked
    user.error("reports", "get", "../account?x")
    for path in ("account", "/api/v1/account", f"{server.url}/api/v1/account"):
        assert user.run("api", "get", path).stdout == '{\n  "name": "\\u001b[2J\\u009b"\n}\n'

    assert server.asked[0].path == "/api/v1/reports/..%2Faccount%3Fx"


def test_the_redactors_know_saved_and_environment_tokens(user, study):
    path = keep_login(user, "https://127.0.0.1:1")
    user.env["EVX_TOKEN"] = other = "medlar-jelly-medlar-jelly"
    study.agent(f"echo {TOKEN} {other} inherited=$EVX_TOKEN")
    study.run()
    path.unlink()
    del user.env["EVX_TOKEN"]

    user.json("export", "out", "--output", "copy")

    copied = "".join(each.read_text() for each in (user.folder / "copy/evidence").iterdir())
    assert "[REDACTED:known-value] [REDACTED:known-value] inherited=\n" in copied and TOKEN not in copied
