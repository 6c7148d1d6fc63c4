"""Chromium through Playwright, watched for console errors and for requests that leave the page's own place."""

import contextlib

from tests.support import tools

_RUN_AXE = """async () => (await axe.run({preload: false})).violations
    .filter((each) => ["serious", "critical"].includes(each.impact))
    .map((each) => `${each.id}: ${each.nodes.slice(0, 3).map((node) => node.html.slice(0, 200)).join(" | ")}`)"""


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    # No name resolves, so even a faulty page or the browser's own services reach nothing.
    arguments = ["--no-sandbox", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    program = tools.program("chromium")
    with sync_playwright() as started, started.chromium.launch(executable_path=program, args=arguments) as browser:
        yield browser


@contextlib.contextmanager
def visiting(browser, url, **options):
    """A page. When the block ends, it must have logged no error and asked for nothing outside the URL's folder."""
    faults, home = [], url.partition("#")[0].rpartition("/")[0] + "/"
    with browser.new_context(**options) as context:
        page = context.new_page()
        page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith((home, "data:")) or faults.append(request.url))
        page.goto(url)
        yield page
    assert faults == []


def flaws(page):
    """The serious and critical findings of axe-core, and whether the page is wider than its window."""
    install = ["npm", "install", "--prefix", ".", "--no-audit", "--no-fund", "axe-core@4.14.1"]
    script = tools.cached("axe-core-4.14.1", install) / "node_modules/axe-core/axe.min.js"
    if not page.evaluate("'axe' in window"):
        page.evaluate(script.read_text() + "; null")
    overflows = page.evaluate("document.documentElement.scrollWidth > innerWidth")
    return page.evaluate(_RUN_AXE) + ["It scrolls sideways."] * overflows
