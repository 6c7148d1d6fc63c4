import contextlib
import random
import threading
import time

import httpx
import pytest

from evx.plugins.service import tables
from evx.plugins.service.audits.queue import Workers
from evx.plugins.service.calls import Service
from evx.plugins.service.settings import Limits, Settings, networks_from
from tests.plugins.service.conftest import HOME
from tests.plugins.service.samples import ask_audit, at_once, finished, new_id, ok, refusal
from tests.support.service import fresh_database, running_service
from tests.support.user import wait_until


def on_trial(service):
    member = service.account(operator=True)
    assert service.submit(service.browser(member), "/usage/trial").status_code == 303
    return member, service.api(member.token)


def held(site):
    """Makes the home page wait. Gives the events of its being asked for, and of its going on."""
    asked, released = threading.Event(), threading.Event()
    site.files["/"] = lambda _: asked.set() or (released.wait(120) and HOME)
    return asked, released


def test_an_audit_gives_what_the_local_command_does_and_a_plan_until_it_is_deleted(on_sqlite, site, user):
    api, public, request = on_sqlite.api(on_sqlite.account().token), on_sqlite.api(), new_id()
    report = finished(public, ok(ask_audit(api, site.url, requestId=request), 202))
    assert report["audit"] == user.json("audit", "--site", site.url) and request not in str(report)
    fetched, plan = len(site.asked), ok(public.get(f"/reports/{report['id']}/fixes"))
    assert len(site.asked) == fetched and len(plan["observations"]) == len(report["audit"]["checks"])
    assert [each["change"] for each in plan["actions"]] == [each["fix"] for each in report["audit"]["findings"]] != []
    assert all(each["change"] in plan["agentBrief"] and each["rationale"] for each in plan["actions"])
    ok(api.delete(f"/reports/{report['id']}"))
    for reply in (
        public.get(f"/reports/{report['id']}"),
        public.get(f"/reports/{report['id']}/fixes"),
        ask_audit(api, site.url, requestId=request),
    ):
        assert refusal(reply) == (404, "not_found")
    assert ok(api.get("/websites"))["items"] == [] and ok(api.get("/usage"))["storedBytes"] == 0


def test_each_url_has_one_history_and_a_report_can_be_compared(service, site):
    api = service.api(service.account().token)
    first = ok(ask_audit(api, site.url))
    before = finished(api, first)
    site.files["/llms.txt"] = "# Quill\n\nInvoices from notes.\n\n- [Home](/)\n"
    other, second = (
        ok(ask_audit(api, f"{site.url}/?v=2")),
        ok(ask_audit(api, f"{site.url}/#top", compareTo=first["id"])),
    )
    after = finished(api, second)
    change = after["score"] - before["score"]
    assert change > 0
    assert after["comparison"] == {"reportId": first["id"], "scoreChange": change, "fixed": ["llms-txt"], "broken": []}
    assert [each["key"] for each in ok(api.get("/websites"))["items"]] == [first["propertyKey"], other["propertyKey"]]
    assert [each["id"] for each in ok(api.get(f"/websites/{first['propertyKey']}"))["items"]] == [
        second["id"],
        first["id"],
    ]
    ok(api.delete(f"/reports/{first['id']}"))
    assert finished(api, second)["comparison"] is None and finished(api, other)


def test_a_request_is_admitted_once_and_binds_its_account_and_input(service, site):
    (_, api), request = on_trial(service), new_id()
    replies = at_once(lambda _: ask_audit(api, site.url, requestId=request))
    assert sorted(reply.status_code for reply in replies) == [200] * 7 + [202]
    report = finished(api, replies[0].json())
    assert [each["id"] for each in ok(api.get("/reports"))["items"]] == [report["id"]]
    assert (ok(api.get("/usage"))["auditsToday"], len(ok(api.get("/billing/audits"))["items"])) == (1, 1)
    for reply in (
        ask_audit(api, f"{site.url}/other", requestId=request),
        ask_audit(api, site.url, requestId=request, compareTo=report["id"]),
        ask_audit(service.api(service.account().token), site.url, requestId=request),
    ):
        assert refusal(reply) == (409, "conflict")


def test_the_trial_settles_only_a_completed_report_and_lasts_seven_days(service, site):
    member, api = on_trial(service)
    asked, released = held(site)
    dropped = ok(ask_audit(api, site.url))
    asked.wait(120)
    assert ok(api.get(dropped["chargeUrl"]))["status"] == "reserved"
    ok(api.delete(f"/reports/{dropped['id']}"))
    released.set()
    site.files["/down"] = 503, "Down"
    good, bad = ok(ask_audit(api, site.url)), ok(ask_audit(api, f"{site.url}/down"))
    assert [finished(api, each)["status"] for each in (good, bad)] == ["completed", "failed"]
    charges = [ok(api.get(each["chargeUrl"])) for each in (good, bad, dropped)]
    assert [each["status"] for each in charges] == ["settled", "released", "released"]
    assert (charges[0]["amountUsd"], charges[0]["cash"]) == (0.01, False)
    own = tables.accounts.c.id == member.id
    with service.database.writing() as db:
        assert db.execute(tables.accounts.select().where(own)).one().trial_ends_at == pytest.approx(
            time.time() + 7 * 86400, abs=600
        )
        db.execute(tables.accounts.update().where(own).values(trial_ends_at=time.time()))
    assert service.submit(service.browser(member), "/usage/trial").status_code == 409
    for free in (api, service.api(service.account().token)):
        assert (report := ok(ask_audit(free, site.url)))["chargeUrl"] is None and finished(free, report)


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_killed_service_loses_no_audit_and_a_retry_adds_none(database, request, tmp_path, site):
    chance, requests, confirmed = random.Random(database), [], {}
    place = fresh_database(request.getfixturevalue("postgres")) if database == "postgres" else contextlib.nullcontext()
    with place as url, running_service(tmp_path, url, "--limit=waitingAudits=100") as service:
        _, api = on_trial(service)

        def submit(id):
            report = ok(ask_audit(api, site.url, requestId=id))
            assert confirmed.setdefault(id, report["id"]) == report["id"]

        # First while a worker surely holds an audit, then at seeded moments among admissions, fetches and commits.
        asked, released = held(site)
        requests.append(new_id()), submit(requests[0]), asked.wait(120)
        service.kill(), released.set()
        for _ in range(2):
            service.start()
            killer = threading.Timer(chance.uniform(0.02, 0.15), service.kill)
            killer.start()
            with pytest.raises(httpx.TransportError):
                for _ in range(8):
                    requests.append(new_id()), submit(requests[-1]), time.sleep(chance.uniform(0, 0.03))
                wait_until(lambda: not api.get("/health"))
            killer.join()
        service.start()
        assert all(finished(api, {"id": id})["status"] == "completed" for id in list(confirmed.values()))
        for id in requests:
            submit(id)
            assert finished(api, {"id": confirmed[id]})["status"] == "completed"
        assert sorted(each["id"] for each in ok(api.get("/reports"))["items"]) == sorted(confirmed.values())
        assert [each["status"] for each in ok(api.get("/billing/audits"))["items"]] == ["settled"] * len(requests)
        assert ok(api.get("/usage"))["auditsToday"] == len(requests)


def test_a_stopping_worker_hands_its_audit_back_and_ten_interruptions_fail_it(tmp_path, site):
    limits, networks = Limits(audit_workers=1, audit_lease_seconds=3600), networks_from(["127.0.0.1"])
    service = Service(
        Settings(origin="https://localhost", database=f"sqlite:///{tmp_path}/db", limits=limits, networks=networks)
    )
    service.database.migrate()
    asked, released = held(site)
    with service.database.writing() as db:
        job = {"id": "a", "created_at": 0, "site": site.url, "key": "", "leased_until": 0}
        db.execute(tables.reports.insert().values(status="queued", attempts=9, **job))

    def report():
        with service.database.reading() as db:
            return db.execute(tables.reports.select()).one()

    first, second = Workers(service), Workers(service)
    first.start(), asked.wait(120), first.stop(), released.set()
    assert (report().status, report().attempts, report().leased_until) == ("running", 10, 0)
    second.start(), wait_until(lambda: report().finished_at), second.stop()
    assert report().error["code"] == "audit_interrupted"
