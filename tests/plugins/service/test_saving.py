import base64
import contextlib
import gzip
import json
import random
import re
import types

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evx.core.codec import STORED
from evx.core.errors import EvxError
from evx.core.trial import Status
from evx.plugins.packs.results import Attempt, Outcome, Snapshot
from evx.plugins.packs.scoring import conclude
from evx.plugins.service import evidence, identity, tables
from evx.plugins.service.api import paging
from evx.plugins.service.database import Database, packed
from evx.plugins.service.web.saved import SavedRun
from tests.plugins.service.samples import (
    at_once,
    awaiting,
    event,
    interface_report,
    new_id,
    ok,
    refusal,
    result_of,
    save_run,
    sha256,
    upload,
    uploads_of,
)
from tests.support.service import fresh_database

JSON = {"Content-Type": "application/json"}
REDACTION = {"redactors": {"tokens": "evals-ax 0.1.0"}, "replacements": {"github-token": 1}}


@pytest.fixture
def api(service):
    return service.api(service.account().token)


@pytest.fixture
def one(on_sqlite):
    """For what never reaches the database."""
    return on_sqlite.api(on_sqlite.account().token)


def test_a_run_comes_back_as_it_was_saved_and_frees_its_storage(api, run):
    ok(api.delete(f"/experiments/{save_run(api, run)}"))
    empty = ok(api.get("/usage"))["storedBytes"]
    id, result = save_run(api, run), result_of(run)
    saved = ok(api.get(f"/experiments/{id}"))
    assert (saved["result"], saved["comparison"]) == (result, result["comparison"])
    assert (saved["status"], saved["outcome"], saved["scripted"]) == ("completed", "inconclusive", True)
    assert ok(api.get(f"/experiments/{id}?result=false"))["result"] is None
    for sent in uploads_of(run):
        kept = ok(api.get(f"/experiments/{id}/traces/{sent['sha256']}"))
        assert sha256(gzip.decompress(base64.b64decode(kept["gzipBase64"]))) == sent["sha256"]
    assert ok(api.get("/usage"))["storedBytes"] > empty
    ok(api.delete(f"/experiments/{id}"))
    assert ok(api.get("/usage"))["storedBytes"] == empty
    assert refusal(api.get(f"/experiments/{id}/traces")) == (404, "not_found")


def test_identical_retries_at_once_are_saved_once(service, api, run):
    result, id, report, seen = result_of(run), new_id(), interface_report(), event()
    alone = service.api(service.account().token)
    for method, path, body, first in (
        ("POST", "/experiments", {"id": id, "manifest": result["manifest"]}, 201),
        ("PUT", f"/experiments/{id}/result", {"result": result}, 200),
        ("POST", f"/experiments/{id}/traces", {"files": uploads_of(run)}, 200),
        ("POST", "/interfaces", {"report": report}, 201),
        ("POST", "/telemetry", seen, 201),
    ):
        replies = at_once(lambda _, method=method, path=path, body=body: api.request(method, path, json=body))
        assert sorted(reply.status_code for reply in replies) == [200] * 7 + [first]
        assert len({reply.text for reply in replies}) == 1
    for path in ("/projects", "/experiments", "/interfaces", "/telemetry"):
        assert len(ok(api.get(path))["items"]) == 1
    (
        save_run(alone, run),
        ok(alone.post("/interfaces", json={"report": report})),
        ok(alone.post("/telemetry", json=seen)),
    )
    assert ok(api.get("/usage"))["storedBytes"] == pytest.approx(ok(alone.get("/usage"))["storedBytes"], abs=4)


def test_of_different_retries_at_once_one_wins(service, api, run):
    result, id, report = result_of(run), new_id(), interface_report()
    others = [service.api(service.account().token) for _ in range(8)]
    declared = ok(api.post("/experiments", json={"id": new_id(), "manifest": result["manifest"]}))["id"]
    for code, send in (
        ("conflict", lambda n: others[n].post("/experiments", json={"id": id, "manifest": result["manifest"]})),
        ("conflict", lambda n: api.post("/projects", json={"id": id, "name": f"project {n}"})),
        ("conflict", lambda n: api.post("/interfaces", json={"report": report, "title": f"title {n}"})),
        ("conflict", lambda n: api.post("/telemetry", json=event(id=id, metrics={"turns": n}))),
        (
            "result_exists",
            lambda n: api.put(f"/experiments/{declared}/result", json={"result": result | {"runId": str(n)}}),
        ),
    ):
        assert [refusal(reply) for reply in at_once(send) if reply.is_error] == [(409, code)] * 7


@pytest.mark.parametrize(
    ("edit", "code"),
    [
        (lambda result: result["comparison"].update(status="improved"), "result_invalid"),
        (lambda result: result["trials"][0].update(verdict="errored"), "result_invalid"),
        (lambda result: result["trials"].pop(), "result_invalid"),
        (lambda result: [trial.update(seconds=10**400) for trial in result["trials"][:1]], "result_invalid"),
        (lambda result: result.update(schema="evx.result/v2"), "schema_unsupported"),
        (lambda result: result["manifest"].update(hypothesis="Another."), "manifest_mismatch"),
        (lambda result: result.update(planDigest="0" * 64), "manifest_mismatch"),
    ],
)
def test_a_result_must_follow_from_its_trials_and_its_declaration(one, run, edit, code):
    result, id = result_of(run), new_id()
    ok(one.post("/experiments", json={"id": id, "manifest": result["manifest"], "planDigest": result["planDigest"]}))
    edit(result)
    assert refusal(one.put(f"/experiments/{id}/result", json={"result": result}))[1] == code
    assert ok(one.get(f"/experiments/{id}"))["status"] == "declared"


def test_a_short_result_that_declares_100_million_trials_is_refused_by_their_count(run):
    result = result_of(run)
    result["manifest"] |= {
        "task": None,
        "repetitions": 10_000,
        "tasks": [{"id": f"t{n}", "prompt": "p"} for n in range(5000)],
    }
    with pytest.raises(EvxError, match="100,000,000"):
        evidence.assess("experiment", result["manifest"], result)


@pytest.mark.parametrize(
    ("after", "same"),
    [("Use [REDACTED:known-value] now.", True), ("Drop [REDACTED:known-value] now.", False), ("Use it.", False)],
)
def test_a_secret_learnt_during_the_run_does_not_change_the_manifest(run, after, same):
    result = result_of(run)
    declared = result["manifest"] | {"hypothesis": "Use hunter2hunter2 now."}
    result["manifest"]["hypothesis"] = after
    if same:
        assert evidence.assess("experiment", declared, result).outcome == "inconclusive"
    else:
        with pytest.raises(EvxError, match=r"manifest\.hypothesis"):
            evidence.assess("experiment", declared, result)


def test_the_gate_of_a_pack_is_computed_again():
    outcomes = Outcome(task_id="a", success=True), Outcome(task_id="b", success=False, verdict=Status.ERRORED)
    result = STORED.plain(
        conclude(Snapshot(pack={"name": "shop"}, min_pass_rate=0.5, runs=(Attempt(outcomes=outcomes),)))
    )
    assert evidence.assess("pack", {}, result).outcome == "failed"
    result["gate"]["passed"] = True
    with pytest.raises(EvxError, match="gate does not follow"):
        evidence.assess("pack", {}, result)


def test_a_suite_is_counted_again_and_shown_by_its_own_locators():
    entry = {"experiment": "codex", "eval": "greet", "reason": "", "score": None, "origin": None, "seconds": None}
    entry |= {"usage": None, "artifacts": []}
    trials = [
        entry | {"id": "a", "locator": "@1A", "attempt": 1, "verdict": "passed", "ending": "finished"},
        entry | {"id": "b", "locator": "@1B", "attempt": 2, "verdict": "skipped", "ending": "unneeded"},
    ]
    result = {"schema": "evx.suite-result/v1", "runId": "r", "name": "n", "scripted": True, "strict": False}
    result |= {"counts": {"passed": 1, "failed": 0, "errored": 0, "skipped": 1}, "trials": trials}
    assert evidence.assess("suite", {}, result).scripted
    kept = types.SimpleNamespace(document=packed(result), files=packed([]))
    rows = SavedRun(types.SimpleNamespace(id="id", kind="suite", name="n"), kept, {}).site.report.rows
    assert [(row.id, row.task, row.repeat, row.spare) for row in rows] == [
        ("@1A", "greet", 1, False),
        ("@1B", "greet", 2, True),
    ]
    with pytest.raises(EvxError, match="counts do not follow"):
        evidence.assess("suite", {}, result | {"trials": trials[:1]})


def test_an_experiment_cannot_dodge_validation_as_another_kind(run):
    with pytest.raises(EvxError, match="schema"):
        evidence.assess("other", {}, result_of(run))


def test_a_copy_replaces_an_omission_and_nothing_replaces_a_copy(api):
    path = awaiting(api, b"key=abc", b"other")
    omitted = {"sha256": sha256(b"key=abc"), "status": "omitted", "reason": "It is missing."}

    def redacted(text):
        return upload(text, sha256=omitted["sha256"], status="redacted", copySha256=sha256(text), redaction=REDACTION)

    sent = (omitted, redacted(b"key=[X]"), omitted)
    assert [ok(api.post(path, json={"files": [each]}))["items"][0]["status"] for each in sent] == [
        "omitted",
        "redacted",
        "redacted",
    ]
    assert refusal(api.post(path, json={"files": [upload(b"other"), redacted(b"key=[Y]")]})) == (409, "trace_conflict")
    listed = ok(api.get(path))
    assert [each["redaction"] for each in listed["items"]] == [REDACTION] and listed["decodedBytes"] == 7


def test_a_file_must_be_named_by_the_result_and_be_what_it_claims(one):
    path, whole = awaiting(one, b"named"), gzip.compress(b"named")
    for bad in (
        upload(b"stranger"),
        upload(b"other", sha256=sha256(b"named")),
        upload(b"named", status="redacted"),
        upload(b"named", status="omitted", reason="Both."),
        upload(b"named", gzipBase64="né"),
        *(upload(b"named", gzipBase64=base64.b64encode(each).decode()) for each in (b"named", whole[:-4], whole * 2)),
    ):
        assert refusal(one.post(path, json={"files": [bad]})) == (422, "trace_invalid")


def test_the_limits_of_attachments_hold_to_the_byte(one):
    full = [bytes([n]) * (2 << 20) for n in range(8)]
    long, noisy = b"x" * ((2 << 20) + 1), random.Random(1).randbytes(1_400_000)
    path = awaiting(one, *full, long, noisy, b"1")

    def limit(*contents):
        reply = one.post(path, json={"files": list(map(upload, contents))})
        return reply.json()["error"]["details"]["limit"] if reply.status_code == 413 else ok(reply) and None

    assert [limit(long), limit(noisy), limit(*full), limit(b"1"), limit(full[0])] == [
        2 << 20,
        1_400_000,
        None,
        16 << 20,
        None,
    ]


def test_bodies_that_are_too_large_or_unreadable_are_refused(one):
    def post(content, **headers):
        return refusal(one.post("/interfaces", content=content, headers=JSON | headers))

    assert post(b" " * (9 << 20)) == post(iter([b" " * (1 << 20)] * 9)) == (413, "too_large")
    assert post(gzip.compress(b" " * (9 << 20), 1), **{"Content-Encoding": "gzip"}) == (413, "too_large")
    assert post(b"[" * 200 + b"]" * 200) == post(b"[" * 50_000 + b"]" * 50_000) == (413, "too_large")
    for content in (
        b"",
        b"{",
        b"\xff",
        b'{"report": {"a": NaN}}',
        b'{"report": {"a": 1e999}}',
        b'{"a": 1, "a": 2}',
        b"null",
    ):
        assert post(content) == (422, "request_invalid")
    assert (
        post(b"{}", **{"Content-Encoding": "br"})
        == post(b"{}", **{"Content-Type": "text/plain"})
        == (422, "request_invalid")
    )
    assert 'Did you mean "name"' in one.post("/projects", json={"nmae": "x"}).json()["error"]["message"]
    assert 'Did you mean "cursor"' in one.get("/projects?cusor=1").json()["error"]["message"]
    body = b"\xef\xbb\xbf" + json.dumps({"report": interface_report()}).encode()
    ok(one.post("/interfaces", content=gzip.compress(body), headers=JSON | {"Content-Encoding": "gzip"}), 201)


def test_any_text_in_a_document_is_kept(service, api):
    report = interface_report(title="a\0b \ud800 <i>", name="'; DROP TABLE accounts; --", extra={"\ud800": "\0"})
    id = ok(api.post("/interfaces", content=json.dumps({"report": report}), headers=JSON))["id"]
    assert ok(api.get(f"/interfaces/{id}"))["report"] == report
    assert refusal(api.post("/interfaces", json={"report": interface_report(kind="web")})) == (422, "report_invalid")
    assert refusal(api.post("/projects", json={"name": "a\0b"})) == (422, "request_invalid")


def test_pages_neither_skip_nor_repeat_while_items_arrive(api):
    events = [event() for _ in range(7)]
    ok(api.post("/telemetry/batches", json={"events": events}))
    seen, query = [], {"limit": 3}
    while True:
        page = ok(api.get("/telemetry", params=query))
        seen += [each["id"] for each in page["items"]]
        ok(api.post("/telemetry", json=event()))
        if "nextCursor" not in page:
            break
        query["cursor"] = page["nextCursor"]
    assert seen == [each["id"] for each in reversed(events)]
    for cursor in (query["cursor"], "é", "AAAA"):
        assert refusal(api.get("/projects", params={"cursor": cursor})) == (400, "cursor_invalid")


def test_telemetry_keeps_unknown_apart_from_zero_and_claims_no_outcome(one):
    kept = ok(one.post("/telemetry", json=event(metrics={"inputTokens": 0})))
    assert (kept["metrics"]["inputTokens"], kept["metrics"]["costUsd"], kept["outcome"]) == (0, None, "unknown")
    for bad in (
        event(outcome="passed"),
        event(evidence="lifecycle", metrics={"turns": 1}),
        event(metrics={"turns": -1}),
        event(prompt="Some text."),
        event(occurredAt="2027-01-04T12:00"),
    ):
        assert refusal(one.post("/telemetry/batches", json={"events": [event(), bad]})) == (422, "request_invalid")
    assert refusal(one.post("/telemetry/batches", json={"events": [event(), event(id=kept["id"])]}))[0] == 409
    assert len(ok(one.get("/telemetry"))["items"]) == 1


def test_a_page_reads_no_row_of_the_accounts_that_wrote_later(postgres):
    with fresh_database(postgres) as url, (database := Database(url)).reading() as db:
        database.migrate()
        first, middle, last = sorted(identity.create_account(db, str(n), "", False, None) for n in range(3))
        for id in (middle, last, first):
            rows = f"SELECT '{id}', '{id}' || n, 0, '' FROM generate_series(1, 2000) n"
            db.exec_driver_sql(f"INSERT INTO charges (account_id, id, created_at, status) {rows}")
        db.exec_driver_sql("ANALYZE charges")
        query = paging.before(db, tables.charges, {"account_id": middle}, 1 << 62).limit(51)
        plan = db.exec_driver_sql(f"EXPLAIN ANALYZE {query.compile(db, compile_kwargs={'literal_binds': True})}")
        assert not re.search("Rows Removed|Sort", said := "\n".join(plan.scalars())), said


def test_a_deep_page_is_sought_in_sqlite(on_sqlite):
    with on_sqlite.database.reading() as db:
        query = paging.before(db, tables.charges, {"account_id": "a"}, 5).compile(
            db, compile_kwargs={"literal_binds": True}
        )
        [step] = db.exec_driver_sql(f"EXPLAIN QUERY PLAN {query}")
    assert re.search(r"account_id=\? AND (seq|rowid)<\?", step.detail)


def places(value, path=()):
    yield path
    for key, each in (
        value.items() if isinstance(value, dict) else enumerate(value[:1]) if isinstance(value, list) else ()
    ):
        yield from places(each, (*path, key))


@given(st.data(), st.sampled_from([None, True, 0, -1, 10**400, 1e308, "", "\0\ud800{x}", [], [0], {}, {"a": None}]))
def test_whatever_is_edited_in_a_result_it_is_refused_or_can_be_shown(run, data, value):
    result = place = result_of(run)
    declared = result_of(run)["manifest"]
    *parents, key = data.draw(st.sampled_from([path for path in places(result) if path and path[0] != "variants"]))
    for parent in parents:
        place = place[parent]
    place[key] = value
    with contextlib.suppress(EvxError):
        kept = types.SimpleNamespace(
            document=packed(result), files=packed(evidence.assess("experiment", declared, result).files)
        )
        with evidence.arithmetic():
            site = SavedRun(types.SimpleNamespace(id="id", kind="experiment"), kept, {}).site
            assert all(site.body(name) for name in site.names)
