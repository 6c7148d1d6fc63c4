"""One service with tight limits, terms of its own, no worker and no allowed network."""

import random
import time

import pytest

from evx.plugins.service import identity, tables
from tests.plugins.service.samples import ask_audit, at_once, awaiting, new_id, ok, refusal, upload
from tests.support.service import running_service

LIMITS = {"loginsPerMinute": 4, "wrongPasswordsPerHour": 2, "requestsPerMinute": 150, "tokens": 2, "auditWorkers": 0}
LIMITS |= {"accountBytes": 100_000, "transferBytesPerDay": 150_000, "serviceBytes": 500_000}
LIMITS |= {"waitingAudits": 2, "auditsPerDay": 3, "anonymousAuditsPerDay": 1}
SITE = "https://docs.example/"  # Never looked up: nothing works the queue.


@pytest.fixture(scope="module")
def tight(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tight")
    (folder / "terms.txt").write_bytes("Be kind.\r\n\r\nBe brief.\r\n".encode("utf-16"))
    flags = [f"--limit={name}={value}" for name, value in LIMITS.items()]
    with running_service(folder, None, "--terms=terms.txt", *flags, trust_loopback=False) as service:
        yield service


@pytest.fixture
def api(tight):
    with tight.database.writing() as db:
        db.execute(tables.counters.delete())
    return tight.api(tight.account().token)


def waits(reply):
    assert int(reply.headers["Retry-After"]) == reply.json()["error"]["details"]["retryAfterSeconds"] > 0
    return refusal(reply)


def test_the_operators_terms_are_served(api):
    assert ok(api.get("/terms"))["text"] == "Be kind.\n\nBe brief."


def test_a_flood_of_device_logins_is_refused_whatever_address_it_claims(api):
    replies = at_once(
        lambda n: api.post("/auth/device", data={"client_id": "evx"}, headers={"X-Forwarded-For": f"10.0.0.{n}"})
    )
    assert [waits(reply) for reply in replies if reply.is_error] == [(429, "rate_limited")] * 4


def test_wrong_passwords_close_one_account_and_a_flood_closes_the_address(tight, api):
    first, second, browser = tight.account(), tight.account(), tight.browser()
    tries = [(first, "wrong"), (first, "wrong"), (first, first.password), (second, "wrong"), (second, second.password)]
    replies = [tight.submit(browser, "/login", email=member.email, password=password) for member, password in tries]
    assert [reply.status_code for reply in replies] == [401, 401, 429, 401, 429]
    assert int(replies[2].headers["Retry-After"]) > 60 >= int(replies[4].headers["Retry-After"])
    assert "rate_limited" in replies[4].text
    with tight.database.writing() as db:
        db.execute(tables.counters.update().values(expires_at=time.time() - 1))
    tight.browser(first)


def test_guessing_device_codes_is_refused(tight, api):
    browser = tight.browser(tight.account())
    assert [tight.submit(browser, "/device", user_code="BBBB-BBBB").status_code for _ in range(5)] == [404] * 4 + [429]


def test_a_flood_of_requests_stops_only_its_own_account(tight, api):
    assert waits(next(reply for _ in range(302) if (reply := api.get("/account")).is_error)) == (429, "rate_limited")
    ok(tight.api(tight.account().token).get("/account"))


def test_storage_is_freed_by_deleting_and_the_days_transfer_is_not(api):
    first, second, third = (random.Random(n).randbytes(60_000) for n in range(3))
    path = awaiting(api, first, second)
    for _ in range(3):
        ok(api.post(path, json={"files": [upload(first)]}))
    assert refusal(api.post(path, json={"files": [upload(second)]})) == (403, "quota_exceeded")
    ok(api.delete(path.removesuffix("/traces")))
    ok(api.post(path := awaiting(api, second), json={"files": [upload(second)]}))
    ok(api.delete(path.removesuffix("/traces")))
    assert waits(api.post(awaiting(api, third), json={"files": [upload(third)]})) == (429, "daily_limit")


def test_the_whole_service_has_a_quota(tight, api):
    full = tables.accounts.update().where(tables.accounts.c.id == tight.account().id)
    with tight.database.writing() as db:
        db.execute(full.values(stored_bytes=500_000))
    message = api.post("/projects", json={"name": "x"}).json()["error"]["message"]
    with tight.database.writing() as db:
        db.execute(full.values(stored_bytes=0))
    assert message.startswith("The service would hold")


def test_an_account_has_only_so_many_tokens(api):
    assert [api.post("/auth/tokens", json={"name": "x"}).status_code for _ in range(2)] == [201, 403]


def test_audits_are_admitted_within_the_queue_and_the_day(api):
    request = new_id()
    first, second = ok(ask_audit(api, SITE, requestId=request), 202), ok(ask_audit(api, SITE), 202)
    assert waits(ask_audit(api, SITE)) == (429, "queue_full")
    assert ok(ask_audit(api, SITE, requestId=request), 200) == first
    assert refusal(api.get(f"/reports/{first['id']}/fixes")) == (409, "report_not_completed")
    assert refusal(ask_audit(api, SITE, compareTo=first["id"])) == (422, "comparison_invalid")
    for report in (first, second):
        ok(api.delete(f"/reports/{report['id']}"))
    ok(ask_audit(api, SITE), 202)
    assert waits(ask_audit(api, SITE)) == (429, "daily_limit")


def test_anonymous_audits_are_the_operators_choice(tight, api):
    request = new_id()
    report = ok(ask_audit(tight.api(), SITE, requestId=request), 202)
    assert waits(ask_audit(tight.api(), SITE)) == (429, "daily_limit")
    assert refusal(ask_audit(api, SITE, requestId=request)) == (409, "conflict")
    assert refusal(api.delete(f"/reports/{report['id']}")) == (404, "not_found")


def test_loopback_is_not_eligible_by_default(api, site):
    assert refusal(ask_audit(api, site.url)) == (422, "address_ineligible")


def test_a_sweep_removes_only_what_expired_long_ago(tight, api):
    member = tight.account()
    recent = tight.token(member, expired=True)
    with tight.database.writing() as db:
        _, ancient = identity.issue_token(db, member.id, "old", True, 1)
    identity.sweep(tight.database)
    assert [refusal(tight.api(token).get("/account"))[1] for token in (recent, ancient)] == [
        "token_expired",
        "token_invalid",
    ]
    ok(api.get("/account"))
