import contextlib
import json
import signal
import socket

import httpx

from tests.support.browser import visiting
from tests.support.user import wait_until


@contextlib.contextmanager
def serving(user, *flags):
    process = user.start("view", "--json", *flags)
    try:
        line = process.stdout.readline()
        assert line, process.stderr.read()
        yield process, json.loads(line)["urls"]
    finally:
        process.send_signal(signal.SIGINT)
        process.said = process.communicate()[1]
    assert process.returncode == 130


def test_it_follows_a_run_keeps_its_last_good_page_and_only_reads(user, copy, browser):
    journal = copy / "journal.jsonl"
    whole = journal.read_text()
    journal.write_text("".join(whole.splitlines(keepends=True)[:5]))

    with serving(user, "--record", copy, "--no-open") as (_, [url]), httpx.Client(trust_env=False) as client:
        with visiting(browser, url) as page:
            assert page.locator("h1").inner_text().startswith("No answer")
            journal.write_text(whole)
            page.get_by_role("heading", name="The change helps").wait_for()
            journal.write_text(whole + "damage\n")
            page.get_by_text("This is the last good report.").wait_for()

        got, head = client.get(url), client.head(url)
        assert url.startswith("http://127.0.0.1:") and "The change helps" in got.text
        assert (head.status_code, head.content, head.headers["content-length"]) == (200, b"", str(len(got.content)))
        assert {client.request(verb, url).status_code for verb in ("POST", "PUT", "DELETE", "OPTIONS", "X")} == {405}
        for host in ("evx.test", f"evx.test:{got.url.port}", "127.0.0.1:1", ""):
            assert client.get(url, headers={"Host": host}).status_code == 403
        assert {client.get(url + name).status_code for name in ("plan.json", "%2e%2e/run.json", "base.html")} == {404}
        assert client.get(f"{url}report.json").json()["reports"][0]["trialsTotal"] == 16


def test_a_bare_host_warns_lists_its_addresses_and_opens_the_first(user, experiment):
    opener = user.folder / "open"
    opener.write_text('#!/bin/sh\necho "$1" >> opened.txt\n')
    opener.chmod(0o755)
    user.env["BROWSER"] = str(opener)

    with serving(user, "--record", experiment, "--host", "--page", "trials") as (process, urls):
        assert urls[0].startswith("http://127.0.0.1:") and all(url.endswith("/trials.html") for url in urls)
        assert "All trials" in httpx.get(urls[0], trust_env=False).text
        opened = user.folder / "opened.txt"
        assert wait_until(lambda: opened.exists() and opened.read_text()) == urls[0] + "\n"
    assert "no authentication" in process.said


def test_a_port_that_is_taken_is_named(experiment, evx):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        error = evx.error("view", "--record", experiment, "--no-open", "--port", taken.getsockname()[1])

    assert error.code == "listen_failed" and "in use" in error.message
