import json
import secrets
import threading

import pytest

from evx.core.errors import EvxError
from evx.core.kit.urls import require_local
from evx.plugins.audits import readiness
from evx.plugins.audits.site import visiting
from tests.support.docs_site import docs_site, pages, serving
from tests.support.user import write_files

WORDS = "Enough words for a page to count as having something to say to its reader."


def html(*links, text=WORDS):
    return f"<!doctype html><p>{text}</p>" + "".join(f'<a href="{link}">more</a>' for link in links)


def look(answer, mode="audit", path="", max_pages=25, max_depth=2):
    with serving(answer) as server, visiting(server.url + path, offline=True) as site:
        found = readiness.audit(site) if mode == "audit" else readiness.discover(site, max_pages, max_depth)
    return found, {check.id: check.status for check in found.checks}, [each.path for each in server.asked]


def test_a_real_docs_site_with_and_without_files_for_agents(user):
    with docs_site(user.folder / "ready", True) as ready, docs_site(user.folder / "plain", False) as plain:
        audit, discover, bare_audit, bare_discover = (
            user.json(command, "--site", site.url, "--offline")
            for site in (ready, plain)
            for command in ("audit", "discover")
        )
    assert (audit["score"], audit["findings"]) == (100, [])
    assert {check["status"] for check in audit["checks"]} == {"pass"}
    hops = {check["id"]: check["hop"] for check in discover["checks"] if check["found"] and check["weight"]}
    assert hops == {
        "llms-txt": 1,
        "agents-md": 2,
        "openapi": 2,
        "mcp-server": 1,
        "auth-discovery": 1,
        "official-sdk": 0,
    }
    assert [each["rule"] for each in discover["findings"]] == ["markdown-docs"]  # It is there, and nothing links to it.
    assert (bare_audit["score"], bare_discover["score"]) == (0, 0)
    assert {"llms-txt", "openapi", "markdown-negotiation"} < {each["rule"] for each in bare_audit["findings"]}
    assert all(each["place"] and each["evidence"] and each["fix"] for each in bare_audit["findings"])
    assert user.json("audit", "--site", "ready/site")["score"] == 100


LINKS = ("/llms.txt", "/AGENTS.md", "/llms-full.txt", "/openapi.json", "/.well-known/mcp.json")
CATCH_ALLS = {
    "app shell": lambda asked: html(*LINKS),
    "plain": lambda asked: "OK",
    "echo": lambda asked: f"# No page at {asked.path}\n\n[Home](/)",
    "changing": lambda asked: "Your word is " + "".join(secrets.choice("abcdef") for _ in range(9)),
    "json": lambda asked: {"openapi": "3.0.0", "issuer": "x", "tools": [], "at": asked.path},
}


@pytest.mark.parametrize("mode", ["audit", "discover"])
@pytest.mark.parametrize("kind", CATCH_ALLS)
def test_a_site_that_answers_every_path_earns_nothing_by_it(mode, kind):
    found, statuses, _ = look(pages({"/": html(*LINKS)}, CATCH_ALLS[kind]), mode)
    assert (found.score, found.catch_all, statuses["markdown-negotiation"]) == (0, True, "fail")


def test_real_files_on_such_a_site_still_count_and_its_dead_links_show():
    files = {"/": html(), "/llms.txt": "# Quill\n- [Guide](/guide.md)\n- [Gone](gone.md)", "/guide.md": "# Guide"}
    found, statuses, _ = look(pages(files, CATCH_ALLS["echo"]))
    assert (found.score, statuses["llms-txt"]) == (19, "pass")
    assert [each.place.rpartition("/")[2] for each in found.findings if each.rule == "llms-txt-links"] == ["gone.md"]


def test_pages_that_are_empty_or_costly():
    shell = f"<!doctype html><nav>{WORDS}</nav><script src=a.js></script>"
    found, _, _ = look(
        pages({"/": html("/app", "/long"), "/app": shell, "/long": html(text="word " * 30_000)}), "discover"
    )
    named = {each.rule: each.place.rpartition("/")[2] for each in found.findings}
    assert (named["no-javascript"], named["page-cost"]) == ("app", "long")


def test_a_check_that_could_not_be_made_leaves_the_score():
    found, statuses, _ = look(
        pages({"/docs/": html(), "/docs/llms.txt": "# Quill", "/openapi.json": (503, "")}), path="/docs/"
    )
    assert (statuses["openapi"], found.complete, found.score) == ("error", False, 23)


@pytest.mark.parametrize("mode", ["audit", "discover"])
def test_robots_txt_is_obeyed_also_after_a_redirect(mode):
    files = {
        "/robots.txt": "User-agent: *\nDisallow: /private\nDisallow: /*.md$",
        "/": html("/private/a", "/door", "/AGENTS.md"),
        "/door": (302, "", {"Location": "/private/b"}),
        "/AGENTS.md": "# Rules",
    }
    _, statuses, asked = look(pages(files), mode)
    assert statuses["agents-md"] == "fail"
    assert not [path for path in asked if path.startswith("/private") or path.endswith(".md")]


def test_the_crawl_is_concurrent_and_bounded():
    together = threading.Barrier(4, timeout=60)

    def endless(asked):
        if not asked.path.startswith("/p"):
            return 404, ""
        if asked.path in ("/p0", "/p1", "/p2", "/p3"):
            together.wait()
        return html(*(f"{asked.path}{n}" for n in range(10)), "/logo.png")

    found, _, asked = look(
        pages({"/": html(*(f"/p{n}" for n in range(10)))}, endless), "discover", max_pages=20, max_depth=9
    )
    assert len(found.pages) == 1 + sum(path.startswith("/p") for path in asked) == 20
    assert not together.broken
    assert "links were not followed" in found.limits[0]


def test_only_files_for_agents_are_followed_to_another_host_and_past_the_depth():
    with serving(pages({"/openapi.yaml": "openapi: 3.0.0", "/blog": html()})) as other:
        files = {
            "/": html("/a"),
            "/a": html("/b", f"{other.url}/openapi.yaml", f"{other.url}/blog"),
            "/b": html(text="OAuth"),
        }
        found, statuses, asked = look(pages(files), "discover", max_depth=1)
    assert (statuses["openapi"], statuses["auth-discovery"]) == ("pass", "fail")
    assert next(check for check in found.checks if check.id == "openapi").via.endswith("/a")
    assert "/blog" not in [each.path for each in other.asked]
    assert "/b" not in asked


def test_a_site_that_is_down_is_an_error_and_never_the_example(user):
    with serving(pages({})) as server:
        pass
    for command in ("audit", "discover"):
        assert user.error(command, "--site", server.url, "--offline")["code"] == "site_unreachable"
    with pytest.raises(EvxError, match="another machine"):
        require_local("https://docs.invalid/")


def test_offline_alone_uses_the_example_and_says_so(user):
    done = user.run("discover", "--offline")
    assert "bundled example" in done.stderr
    assert {"llms-txt-links", "no-javascript"} < {each["rule"] for each in json.loads(done.stdout)["findings"]}


def test_the_site_of_a_pack(user):
    write_files(user.folder, {"pack.yaml": "name: quill\nsite_url: ${SITE}"})
    with serving(pages({"/": html(), "/llms.txt": "# Quill"})) as server:
        user.env["SITE"] = server.url
        assert user.json("audit", "--pack", "pack.yaml")["score"] == 19
