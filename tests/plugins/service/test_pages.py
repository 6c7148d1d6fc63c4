"""The web app in Chromium. Set EVX_SCREENSHOTS to a folder to picture every page, and to run axe-core on each."""

import json
import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from evx.core.codec import STORED
from evx.core.trace import Event, Trace
from evx.plugins.packs.results import Attempt, Blocked, OracleResult, Outcome, Snapshot
from evx.plugins.packs.scoring import conclude
from tests.plugins.service.samples import awaiting, finished, furnish, new_id, ok, result_of, sha256, upload
from tests.support import browser as browsers

MARKUP = '<img src=x onerror="document.title=1">'
PHONE, DESK = {"width": 390, "height": 700}, {"width": 1200, "height": 700}


@pytest.fixture(scope="module")
def chromium():
    with browsers.chromium() as started:
        yield started


@pytest.fixture
def tab(chromium, on_sqlite):
    with chromium.new_context(
        base_url=on_sqlite.origin, ignore_https_errors=True, locale="en", viewport=PHONE
    ) as context:
        page, faults = context.new_page(), []
        page.on(
            "console", lambda said: said.type == "error" and "status of 4" not in said.text and faults.append(said.text)
        )
        page.on("pageerror", faults.append)
        page.on("request", lambda sent: sent.url.startswith(on_sqlite.origin) or faults.append(sent.url))
        expect.set_options(timeout=60_000)
        yield page
        assert faults == []


def look(tab, name):
    """It fits a phone, and holds no element that someone's text made."""
    assert tab.evaluate("[document.documentElement.scrollWidth, document.images.length]") == [PHONE["width"], 0], name
    folder = os.environ.get("EVX_SCREENSHOTS")
    if folder or name == "tokens":
        assert browsers.flaws(tab) == [], name
    for size in (DESK, PHONE) if folder else ():
        tab.set_viewport_size(size)
        tab.screenshot(path=Path(folder, f"{name}-{size['width']}.png"), full_page=True)


def sign_in(tab, member, path):
    tab.goto(path)
    look(tab, "login")
    tab.get_by_label("Email").fill(member.email)
    tab.get_by_label("Password").fill(member.password)
    press(tab, "Sign in")


def press(tab, name, role="button"):
    with tab.expect_navigation():
        tab.get_by_role(role, name=name, exact=True).first.click()


def follow(tab, name):
    press(tab, name, "link")


def test_an_operator_sees_all_that_the_account_holds(on_sqlite, tab, run, site):
    member, ids = furnish(on_sqlite, run, site)
    api = on_sqlite.api(member.token)
    finished(api, {"id": ids["reports"]})
    ok(api.patch(f"/projects/{ids['projects']}", json={"description": MARKUP}))
    sign_in(tab, member, "/")
    look(tab, "projects")
    follow(tab, "secret-project")
    expect(tab.get_by_text(MARKUP)).to_be_visible()
    look(tab, "project")
    follow(tab, "readme-example")
    expect(tab.locator("h1")).to_contain_text("No answer yet")
    expect(tab.locator("main")).to_contain_text("scripted", ignore_case=True)
    look(tab, "run")
    with tab.expect_download() as download:
        tab.get_by_role("link", name="Download result.json").click()
    assert json.loads(download.value.path().read_text()) == result_of(run)
    follow(tab, "Trials")
    follow(tab, "task")
    look(tab, "trial")
    answer = tab.locator(".step.message pre").inner_text()
    follow(tab, "agent.stdout")
    assert answer.strip() == tab.locator("pre").inner_text().strip() != ""
    look(tab, "file")

    for label, shown in (
        ("Telemetry", "1,200"),
        ("Usage", "settled"),
        ("Team", member.email),
        ("Interfaces", "secret-"),
    ):
        follow(tab, label)
        expect(tab.locator("main")).to_contain_text(shown)
        look(tab, label.lower())
    follow(tab, "secret-interface")
    expect(tab.locator("main")).to_contain_text("It varies.")
    look(tab, "interface")

    follow(tab, "Tokens")
    tab.get_by_label("Name").fill(MARKUP)
    tab.get_by_label("Read only").check()
    press(tab, "Create token")
    made = on_sqlite.api(tab.locator("pre").inner_text())
    assert ok(made.get("/account"))["token"]["scopes"] == ["read"]
    look(tab, "tokens")
    press(tab, f"Revoke {MARKUP}")
    assert made.get("/account").status_code == 401

    follow(tab, "Websites")
    tab.get_by_label("URL").fill("http://me:password@docs.example/")
    press(tab, "Audit")
    expect(tab.get_by_role("alert")).to_contain_text("holds a login")
    look(tab, "websites")
    tab.locator("td a").click()
    site.files["/llms.txt"] = f"# Quill\n\n- [Gone](/{MARKUP.replace(' ', '')})\n"
    press(tab, "Audit again")
    expect(tab.get_by_text("Fixed: llms-txt")).to_be_visible()
    look(tab, "report")
    link = tab.url
    follow(tab, "History")
    look(tab, "website")
    tab.get_by_role("button", name="中文").click()
    expect(tab.get_by_role("link", name="令牌")).to_be_visible()
    press(tab, "退出")
    tab.goto(link)
    expect(tab.locator("main")).to_contain_text("Publish the API's description")
    assert member.email not in tab.content() and "/deletion" not in tab.content()


def test_an_invited_member_joins_and_approves_a_device(on_sqlite, tab):
    operator = on_sqlite.browser(on_sqlite.account(operator=True))
    link = (
        on_sqlite.submit(operator, "/team", email=f"{new_id()}@example.com")
        .text.partition("<pre>")[2]
        .partition("<")[0]
    )
    tab.goto(link)
    look(tab, "join")
    tab.get_by_label("Password").fill("a long enough password")
    tab.get_by_label("I accept the terms").check()
    press(tab, "Create account")
    look(tab, "empty")
    codes = ok(on_sqlite.api().post("/auth/device", data={"client_id": "evx", "name": MARKUP}))
    tab.goto(codes["verification_uri_complete"])
    press(tab, "Continue")
    expect(tab.locator("dl")).to_contain_text(MARKUP)
    look(tab, "device")
    press(tab, "Approve")
    expect(tab.locator("h1")).to_have_text("Device approved")
    for path, name, heading in (("/terms", "terms", "Terms"), (link, "used", "Not found")):
        tab.goto(path)
        expect(tab.locator("h1")).to_have_text(heading)
        look(tab, name)


def test_a_pack_shows_its_gate_its_transcripts_and_what_was_not_saved(on_sqlite, tab):
    member, id = on_sqlite.account(), new_id()
    api, oracle = on_sqlite.api(member.token), OracleResult(type="roundtrip", passed=False, detail="No such label.")
    outcome = Outcome(task_id="make-label", success=False, reason=MARKUP, oracle_results=(oracle,))
    attempt = Attempt(id="one", harness="codex", scripted=True, outcomes=(outcome,))
    blocked = Blocked(harness="codex", surface="mcp", scripted=True, blocked="requires-token")
    result = STORED.plain(conclude(Snapshot(pack={"name": "shop"}, runs=(attempt,), blocked=(blocked,))))
    trace = Trace(events=(Event(kind="command", text="shop label", tool="sh", output=MARKUP, failed=True),))
    files = {"trace.json": json.dumps(STORED.plain(trace)).encode(), "agent.stdout": b"out", "agent.stderr": b"err"}
    named = [{"trial": "one", "name": name, "sha256": sha256(each), "bytes": len(each)} for name, each in files.items()]
    ok(api.post("/experiments", json={"id": id, "kind": "pack", "manifest": {"name": "shop"}}))
    sign_in(tab, member, f"/experiments/{id}")
    expect(tab.locator("main")).to_contain_text(f"--experiment {id}")
    look(tab, "declared")
    ok(api.put(f"/experiments/{id}/result", json={"result": result, "files": named}))
    tab.reload()
    expect(tab.locator("h1")).to_have_text("The gate did not pass.")
    look(tab, "pack")
    follow(tab, "Trials")
    follow(tab, "make-label")
    expect(tab.locator("main")).to_contain_text("The transcript was not saved")
    omitted = {"sha256": sha256(b"out"), "status": "omitted", "reason": "It is over 2 MiB."}
    ok(api.post(f"/experiments/{id}/traces", json={"files": [upload(files["trace.json"]), omitted]}))
    tab.reload()
    for shown in ("shop label", "No such label.", "agent.stdout omitted It is over 2 MiB.", "agent.stderr not sent"):
        expect(tab.locator("main")).to_contain_text(shown)
    look(tab, "pack-trial")
    follow(tab, "Overview")
    tab.get_by_text("Delete this run").click()
    press(tab, "Delete")
    assert api.get(f"/experiments/{id}").status_code == 404


def test_a_file_is_never_served_as_a_page_and_an_unknown_result_still_shows(on_sqlite):
    member, content = on_sqlite.account(), MARKUP.encode()
    api, browser = on_sqlite.api(member.token), on_sqlite.browser(member)
    [kept] = ok(api.post(awaiting(api, content), json={"files": [upload(content)]}))["items"]
    page, download = browser.get(kept["url"]), browser.get(f"{kept['url']}?download=1")
    assert "&lt;img" in page.text and "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    assert (download.content, download.headers["X-Content-Type-Options"]) == (content, "nosniff")
    assert download.headers["Content-Disposition"].startswith("attachment")
    assert kept["sha256"] in browser.get(kept["url"].partition("/files")[0]).text
