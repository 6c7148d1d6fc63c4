"""The first steps of docs/account.md, as a new user takes them: the installed evx, the real service and Chromium."""

import contextlib
import json
import os
import re
import shlex
import signal
import ssl

import httpx
import pytest
from playwright.sync_api import Error, expect, sync_playwright

from tests.support import tools
from tests.support.docs_site import pages, serving
from tests.support.postgres import running_postgres
from tests.support.user import User, wait_until

EMAIL, PASSWORD = "founder@example.com", "a long enough password"


@pytest.fixture(scope="module")
def browser():
    arguments = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
    with sync_playwright() as playwright:
        expect.set_options(timeout=60_000)
        yield playwright.chromium.launch(executable_path=tools.program("chromium"), args=arguments)


@pytest.fixture
def page(browser):
    with browser.new_context(ignore_https_errors=True) as context:  # In place of importing the service's authority.
        context.set_default_timeout(120_000)
        yield context.new_page()


@contextlib.contextmanager
def served(user, *arguments):
    """Gives what `evx serve` tells a person."""
    with (user.folder / "serve.log").open("w") as log:
        server = user.start(*arguments, stdout=log, stderr=log, start_new_session=True)
    try:
        wait_until(lambda: server.poll() is not None or "evx auth login" in (user.folder / "serve.log").read_text())
        assert server.poll() is None, (user.folder / "serve.log").read_text()
        yield (user.folder / "serve.log").read_text()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def documented(root):
    section = (root / "docs/account.md").read_text().split("## First steps")[1].split("\n## ")[0]
    return re.findall(r"(?m)^evx (.*)", section)


@contextlib.contextmanager
def arriving(page):
    """Chromium drops its connections whenever another test's container adds a network interface."""
    try:
        yield
    except Error as error:
        if "ERR_NETWORK_CHANGED" not in error.message:
            raise
        page.wait_for_url("chrome-error://**")
        with arriving(page):
            page.reload()


def visit(page, url):
    with arriving(page):
        page.goto(url)


def press(page, name, role="button"):
    with arriving(page), page.expect_navigation():
        page.get_by_role(role, name=name, exact=True).first.click()


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_new_user(tmp_path, page, request, database):
    user, names, steps = User(tmp_path), {}, iter(documented(request.config.rootpath))

    def step(beginning):
        line = next(steps)
        assert line.startswith(beginning)
        return [names.get(word, word) for word in shlex.split(line)]

    def follow(beginning):
        done = user.run(*step(beginning))
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    with contextlib.ExitStack() as stack:
        flags = ["--port", 0, "--allow-network", "127.0.0.1/32"]
        flags += ["--database", stack.enter_context(running_postgres())] if database == "postgresql" else []
        said = stack.enter_context(served(user, *step("serve"), *flags))
        site = stack.enter_context(serving(pages({"/": "<html><title>Quill</title><h1>Quill</h1></html>"})))
        origin, opened = re.search(r"--api-origin (\S+)", said)[1], tmp_path / "opened"
        names |= {"https://127.0.0.1:8443": origin, "https://example.com": site.url}
        user.env["SSL_CERT_FILE"] = re.search(r"export SSL_CERT_FILE=(\S+)", said)[1]
        user.env["BROWSER"] = f"sh -c 'echo \"$0\" > {opened}' %s"

        visit(page, re.search(r"https://\S+/join/[\w-]+", said)[0])
        page.get_by_label("Email").fill(EMAIL)
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_label("I accept the terms").check()
        press(page, "Create account")

        login = user.start(*step("auth login"))
        stack.callback(login.kill)
        code = re.search(r"enter the code (\S+)", login.stderr.readline())[1]
        visit(page, wait_until(lambda: opened.exists() and opened.read_text().strip()))
        page.get_by_label("Code").fill(code)
        press(page, "Continue")
        expect(page.get_by_role("main")).to_contain_text(EMAIL)
        assert login.poll() is None and not list(user.home.glob(".config/evx/*"))
        press(page, "Approve")
        assert json.loads(login.communicate()[0])["account"]["email"] == EMAIL

        follow("experiment init")
        result = follow("experiment run")
        visit(page, result["cloud"]["experimentUrl"])
        expect(page.locator("main")).to_contain_text("+100")
        expect(page.locator("body")).to_contain_text(re.compile("scripted", re.I))
        press(page, "Trials", "link")
        press(page, "task", "link")
        shown = page.locator("main").inner_text()
        trial = next(each for each in result["trials"] if each["reason"] in shown)
        press(page, "agent.stdout", "link")
        stdout = next(each for each in trial["artifacts"] if each["name"] == "agent.stdout")
        printed = (tmp_path / "results" / stdout["path"]).read_text().strip()
        assert printed
        expect(page.locator("body")).to_contain_text(printed)

        report = follow("vibecheck")
        names["REPORT_ID"] = report["id"]
        plan = follow("reports fixes")
        assert report["status"] == "completed" and "/llms.txt" in [asked.path for asked in site.asked]
        assert "llms.txt" in plan["agentBrief"]
        page.context.clear_cookies()
        visit(page, report["url"])
        expect(page.locator("body")).to_contain_text(site.url)

        token = json.loads(next(user.home.glob(".config/evx/*")).read_text())["token"]
        assert follow("auth logout")["revoked"] and next(steps, None) is None
        trust = ssl.create_default_context(cafile=user.env["SSL_CERT_FILE"])
        asked = httpx.get(
            f"{origin}/api/v1/account", headers={"Authorization": f"Bearer {token}"}, verify=trust, trust_env=False
        )
        assert asked.status_code == 401 and not list(user.home.glob(".config/evx/*"))
