import time

import httpx
import pytest
import sqlalchemy as sa

from evx.plugins.service import identity, tables
from tests.plugins.service.samples import GRANT, at_once, ok, refusal
from tests.support.service import PASSWORD


def begin(service, **fields):
    return ok(service.api().post("/auth/device", data={"client_id": "evx", **fields}))


def poll(api, codes):
    return api.post(
        "/auth/device/token", data={"client_id": "evx", "grant_type": GRANT, "device_code": codes["device_code"]}
    )


def invited(service, role="member", email=None):
    with service.database.writing() as db:
        return identity.invite(db, role, email)


def join(service, path, email, password=PASSWORD, browser=None):
    return service.submit(
        browser or service.browser(), path, email=email, password=password, terms=service.terms_version
    )


def test_a_device_gets_one_token_and_only_after_approval(service):
    member, api, codes = service.account(), service.api(), begin(service, scope="read", name="laptop")
    assert poll(api, codes).json()["error"] == "authorization_pending"
    with service.database.writing() as db:
        db.execute(tables.devices.update().values(polled_at=time.time() + 600))
    assert poll(api, codes).json()["error"] == "slow_down"
    service.approve(member, codes["user_code"].lower().replace("-", " "))
    [granted] = [reply.json() for reply in at_once(lambda _: poll(api, codes)) if reply.is_success]
    account = ok(service.api(granted["access_token"]).get("/account"))
    assert (account["email"], account["token"]["name"], account["token"]["scopes"]) == (
        member.email,
        "laptop",
        ["read"],
    )
    with service.database.reading() as db:
        kept = str([db.execute(sa.select(table)).all() for table in (tables.tokens, tables.accounts, tables.devices)])
    assert not any(secret in kept for secret in (granted["access_token"], codes["device_code"], member.password))


def test_a_denied_or_expired_device_gets_nothing(on_sqlite):
    service, api = on_sqlite, on_sqlite.api()
    denied, late, browser = begin(service), begin(service), service.browser(service.account())
    service.approve(service.account(), denied["user_code"], approve=False)
    with service.database.writing() as db:
        db.execute(tables.devices.update().where(tables.devices.c.user_code == late["user_code"]).values(expires_at=1))
    for codes, error in ((denied, "access_denied"), (late, "expired_token")):
        assert service.submit(browser, "/device", user_code=codes["user_code"], decision="approve").status_code == 404
        assert poll(api, codes).json()["error"] == error
    assert api.post("/auth/device", data={"client_id": "other"}).json()["error"] == "invalid_client"
    assert api.post("/auth/device", data={"client_id": "evx", "scope": "admin"}).json()["error"] == "invalid_scope"


def test_a_token_cannot_outlive_its_maker_and_a_reader_can_log_out(service):
    api = service.api(service.account().token)
    day = ok(api.post("/auth/tokens", json={"name": "day", "expiresInDays": 1}))
    child = ok(
        service.api(day["accessToken"]).post(
            "/auth/tokens", json={"name": "year", "expiresInDays": 365, "readOnly": True}
        )
    )
    assert child["expiresAt"] == day["expiresAt"]
    assert "evx_" not in api.get("/auth/tokens").text
    reader = service.api(child["accessToken"])
    assert ok(reader.delete("/auth/token")) == {"id": child["id"], "revoked": True}
    assert refusal(reader.get("/account")) == (401, "token_invalid")


def test_an_invitation_works_once_and_takes_over_no_account(service):
    member, path = service.account(), invited(service)
    assert join(service, path, member.email.upper()).status_code == 409
    assert join(service, path, "new@example.com", "short").status_code == 422
    assert service.submit(service.browser(), path, email="new@example.com", password=PASSWORD).status_code == 403
    replies = at_once(lambda n: join(service, path, f"{n}{member.email}"), 2)
    assert sorted(reply.status_code for reply in replies) == [303, 404]
    service.account(operator=True)
    assert service.browser().get(invited(service, "founder")).status_code == 404


def test_a_new_password_ends_every_session_and_token(on_sqlite):
    service, member = on_sqlite, on_sqlite.account()
    old = service.browser(member)
    assert (
        service.submit(service.browser(service.account(operator=True)), "/team", email=member.email).status_code == 409
    )
    link, spare = invited(service, email=member.email), invited(service, email=member.email)
    assert join(service, link, "ignored@example.com", "another long password").status_code == 303
    assert old.get("/tokens").status_code == 303 and service.api(member.token).get("/account").status_code == 401
    assert service.submit(old, "/login", email=member.email, password=member.password).status_code == 401
    assert old.get(spare).status_code == 404


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [
        ("/device?user_code=AB-CD",) * 2,
        ("//a.example", "/projects"),
        ("/\\a.example", "/projects"),
        ("https://a.example", "/projects"),
    ],
)
def test_signing_in_changes_the_cookie_and_stays_on_the_site(on_sqlite, wanted, reached):
    member, browser = on_sqlite.account(), on_sqlite.browser()
    before = browser.get("/login").cookies["__Host-evx"]
    reply = on_sqlite.submit(
        browser, "/login", email=f" {member.email.upper()} ", password=member.password, next=wanted
    )
    assert reply.headers["Location"] == reached and reply.cookies["__Host-evx"] != before
    assert all(word in reply.headers["Set-Cookie"] for word in ("Secure", "HttpOnly", "SameSite=lax"))
    kept = httpx.Cookies(browser.cookies)
    on_sqlite.submit(browser, "/logout")
    browser.cookies = kept
    assert browser.get("/tokens").status_code == 303


def test_the_terms_are_accepted_in_the_browser_by_their_version(on_sqlite):
    member = on_sqlite.account(terms=False)
    api, browser = on_sqlite.api(member.token), on_sqlite.browser(member)
    assert api.post("/projects", json={"name": "x"}).json()["error"]["details"] == {
        "termsUrl": f"{on_sqlite.origin}/terms"
    }
    assert on_sqlite.submit(browser, "/tokens", name="x", days="1").status_code == 403
    assert on_sqlite.submit(browser, "/terms", terms="older").status_code == 403
    assert on_sqlite.submit(browser, "/terms", terms=on_sqlite.terms_version).status_code == 303
    assert ok(api.get("/account"))["terms"]["accepted"]
    ok(api.post("/projects", json={"name": "x"}))
