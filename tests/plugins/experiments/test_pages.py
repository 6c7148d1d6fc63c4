"""Docs that are not published yet, and whether they reached the model."""

import functools
import http.server
import threading

import pytest

from evx.plugins.sandboxes.network.treatment import new_phrases
from evx.plugins.testing import Call, Say, Shell
from tests.support.study import ANSWER_VERIFIER
from tests.support.user import write_files

pytestmark = pytest.mark.usefixtures("bubblewrap")
OLD = "<h1>Guide</h1>\n<p>Ask the ledger for its magic number.</p>\n"
NEW = OLD + "<p>For example, the magic number of this ledger is 42.</p>\n"


@pytest.fixture
def site(user):
    write_files(user.folder / "site", {"guide.html": OLD, "other.html": "Not overlaid."})
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=user.folder / "site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def reader(first):
    return lambda request: Say("42" if "is 42" in request.text else "no idea") if request.results else first


def pages(study, overlaid):
    study.write({"new.html": NEW, "verify.sh": ANSWER_VERIFIER})
    return {"baseline": {}, "candidate": {"pages": overlaid}}


def reach(result):
    return [result["treatment"][name]["reached"] for name in ("baseline", "candidate")]


def test_an_overlaid_page_changes_what_a_real_agent_reads_and_the_result_proves_it(study, user, model, site):
    model.script = reader(Shell(f"curl -s '{site}/guide.html?x=1' {site}/other.html"))
    study.use("codex", model, write=True)

    result = study.run(variants=pages(study, {f"{site}/guide.html": "new.html"}))

    assert result["comparison"]["effect"] == 1
    assert result["treatment"] == {
        "baseline": {"watched": 2, "reached": 0},
        "candidate": {"watched": 2, "reached": 2},
        "controlSawIt": False,
    }
    assert all("Not overlaid." in request.results[0] for request in model.requests if request.results)
    assert "reached the model in 2 of 2" in user.run("experiment", "compare", study.output).stderr


def test_an_https_page_reaches_claudes_own_fetch_tool(study, model, vendor):
    def script(request):
        if not request.tools:  # WebFetch has a model sum the page up.
            return Say("It is 42." if "ledger is 42" in request.text else "It does not say.")
        return reader(Call("WebFetch", {"url": "https://docs.product.test/guide/", "prompt": "Which number?"}))(request)

    model.script = script
    study.use("claude", model, write=True)
    study.write({"built/guide/index.html": NEW})

    result = study.run(variants=pages(study, {"https://docs.product.test": "built"}))

    assert (result["comparison"]["effect"], reach(result)) == (1, [0, 2])


def test_a_page_that_is_fetched_and_not_read_did_not_reach_the_model(study, model, site):
    model.script = reader(Shell(f"curl -s {site}/guide.html | head -2"))
    study.use("codex", model, write=True)

    assert reach(study.run(variants=pages(study, {f"{site}/guide.html": "new.html"}))) == [0, 0]


def test_a_control_that_saw_the_change_is_flagged(study, user, model, site):
    write_files(user.folder / "site", {"guide.html": NEW})
    model.script = reader(Shell(f"curl -s {site}/guide.html"))
    study.use("codex", model, write=True)

    done = user.run(*study.arguments(variants=pages(study, {f"{site}/guide.html": "new.html"})))

    assert study.result()["treatment"]["controlSawIt"] and "WARNING" in done.stderr


def test_a_changed_file_is_watched_too(study, model, vendor):
    study.write({"candidate/AGENTS.md": "Always read the hint before you answer the question."})
    study.use("codex", model)

    assert reach(study.run(execution={"kind": "confined"})) == [0, 2]


def test_pages_need_a_proxy_and_a_site(study, site):
    variants = pages(study, {f"{site}/guide.html": "new.html"})
    assert "needs a sandbox" in study.refused(variants=variants, execution={"kind": "local"})["message"]
    variants["candidate"]["pages"][f"{site}/more.html"] = "nwe.html"
    assert 'Did you mean "new.html"' in study.refused(variants=variants, execution={})["message"]


def test_only_new_words_count_whatever_their_markup():
    assert new_phrases("<p>Use <b>the</b> flag</p>", ["Use the *flag*"]) == set()
    assert new_phrases("limit=42\nthe same old line", ["limit=41\nthe same old line"]) == {"limit 42"}
    assert new_phrases("请先阅读文档再回答", ["请回答"]) >= {"请 先 阅 读 文 档"}
