import contextlib
import ssl

import httpx
import pytest
import trustme

from evx.plugins.account import logins
from tests.support.docs_site import pages, serving
from tests.support.inside import Insider
from tests.support.service import running_service

TOKEN = "quince-" + "marmalade" * 3  # No redactor knows it by its look.


@pytest.fixture
def user(tmp_path):
    return Insider(tmp_path)


def keep_login(user, origin, token=TOKEN, **more):
    """What `evx auth login` leaves. Gives the file."""
    return logins.save(logins.Login(origin=origin, token=token, **more), user.home / ".config/evx")


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    """A server's TLS context, and the file that makes a client trust it."""
    issuer, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    issuer.issue_cert("127.0.0.1").configure_cert(context)
    issuer.cert_pem.write_to_path(path := tmp_path_factory.mktemp("authority") / "ca.pem")
    return context, str(path)


@pytest.fixture
def mock(user, authority):
    """Starts mock services, for the replies that the real one never gives. Each maps API paths to its replies."""
    user.env["SSL_CERT_FILE"] = authority[1]
    with contextlib.ExitStack() as stack:

        def start(replies, tls=True):
            answer = pages({f"/api/v1{path}": reply for path, reply in replies.items()})
            return stack.enter_context(serving(answer, authority[0] if tls else None))

        yield start


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    with running_service(tmp_path_factory.mktemp("service")) as running:
        yield running


@pytest.fixture
def member(user, service):
    """A new account on the real service, to which the user is logged in."""
    account = service.account()
    user.env["SSL_CERT_FILE"] = str(service.ca_file)
    keep_login(user, service.origin, account.token)
    return account


class Wire:
    """Between an Insider and the network. `sent` has each request's method and path."""

    def __init__(self):
        self.sent = []
        self.before = self.after = lambda line: None

    def lose_reply(self, method, ending, error=None):
        """Of the next such request, which the service does receive."""

        def after(line):
            if line.startswith(method) and line.endswith(ending):
                self.after = lambda line: None
                raise error or httpx.ReadError("the reply was lost")

        self.after = after


@pytest.fixture
def wire(monkeypatch):
    tap, send = Wire(), httpx.Client.send

    def tapped(client, request, **options):
        if not request.headers["User-Agent"].startswith("evx/") or not request.url.path.startswith("/api/v1/"):
            return send(client, request, **options)
        tap.sent.append(line := f"{request.method} {request.url.path.removeprefix('/api/v1')}")
        tap.before(line)
        reply = send(client, request, **options)
        tap.after(line)
        return reply

    monkeypatch.setattr(httpx.Client, "send", tapped)
    return tap


def run_arguments(study, *flags, **changes):
    return *study.arguments(**changes)[:-1], *flags


def retried(user, error):
    """The output of an error's retry command."""
    assert error["details"]["retry"]["command"] == "evx"
    return user.json(*error["details"]["retry"]["args"])
