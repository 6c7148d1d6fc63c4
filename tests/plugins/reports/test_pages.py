import json
import re
import shutil

import pytest

from evx.core.kit.report import Report
from evx.plugins.reports import publishing, site
from evx.plugins.reports.selection import Query
from tests.plugins.reports.conftest import SECRET
from tests.plugins.reports.test_advice import row
from tests.support.browser import flaws, visiting

PHONE = {"viewport": {"width": 360, "height": 740}, "color_scheme": "dark", "locale": "zh-CN"}


@pytest.fixture(scope="module")
def sites(matrix, experiment, tmp_path_factory):
    """One site of both runs, whose pages start with `pack` and `study`."""
    root = tmp_path_factory.mktemp("sites")
    for run in (matrix.run, experiment):
        shutil.copytree(run, root / "runs" / run.name)
    publishing.publish(publishing.Order(query=Query(record=root / "runs")), root / "site")
    pack, study = ("r1-", "r2-") if "notes" in (root / "site/r1-report.md").read_text()[:20] else ("r2-", "r1-")
    return root / "site", f"{root.as_uri()}/site/{pack}", f"{root.as_uri()}/site/{study}"


@pytest.mark.parametrize("form", ["a site", "a single file on a phone, dark and in Chinese"])
def test_two_clicks_lead_from_the_matrix_to_a_failed_trials_failing_call(browser, sites, matrix, form):
    single = (matrix.user.folder / "page/report.html").as_uri()
    url, options = (f"{sites[1]}index.html", {}) if form == "a site" else (single, PHONE)
    with visiting(browser, url, **options) as page:
        headline = page.locator("h1:visible").inner_text()
        assert ("通过了 2 次" if options else "Agents passed 2 of 12 trials on notes") in headline and flaws(page) == []
        page.locator("a.tile", has_text="api").click()
        page.wait_for_url(re.compile("cell-1"))
        assert flaws(page) == []
        page.get_by_role("link", name="add-note", exact=True).first.click()
        page.wait_for_url(re.compile("trial-1"))

        failing = page.locator(".failing:visible")
        assert "$NOTES_URL/note/new" in failing.inner_text() and "not found" in failing.inner_text()
        assert failing.bounding_box()["y"] < 500 and page.locator("h1:visible .failed").count() == 1
        assert "<script>alert(1)</script>" in page.inner_text("main") and flaws(page) == []


def test_the_keyboard_search_and_both_switches(browser, sites):
    with visiting(browser, f"{sites[1]}index.html", permissions=["clipboard-read", "clipboard-write"]) as page:
        page.locator(".advice summary").first.press("Enter")
        page.locator("[data-copy]").first.press("Enter")
        assert page.evaluate("navigator.clipboard.readText()").startswith("In an evaluation of notes")
        page.reload()
        for key in ("Tab", "Enter", "Tab", "Enter"):  # The link that skips the header, and the first cell.
            page.keyboard.press(key)
        page.wait_for_url("**/*cell-1.html")
        page.get_by_role("link", name="add-note", exact=True).first.press("Enter")
        page.wait_for_url(re.compile("trial-1"))
        page.get_by_role("searchbox").fill("NOT FOUND")
        assert page.locator(".step:visible").count() == 1 < page.locator(".step").count()

        english, light = page.inner_text("main"), page.evaluate("getComputedStyle(document.body).backgroundColor")
        page.get_by_role("button", name="light and dark").click()
        page.get_by_role("button", name="中文").click()
        assert "执行记录" in page.inner_text("main") and page.get_attribute("html", "lang") == "zh-Hans"
        page.get_by_role("button", name="English").click()
        assert page.inner_text("main") == english
        page.reload()
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light


def test_an_experiment_has_its_plots_and_pairs_side_by_side(browser, sites):
    with visiting(browser, f"{sites[2]}index.html") as page:
        assert page.locator("h1").inner_text().startswith("The change helps") and flaws(page) == []
        assert page.locator("svg.plot").count() == 3
        page.get_by_role("link", name="Pair 1").click()
        page.wait_for_url("**/*pair-1.html")

        left, right = page.locator(".sides > section").all()
        assert "The transcripts part at step 2." in page.inner_text("main") and flaws(page) == []
        assert [side.locator(".output").first.inner_text() for side in (left, right)] == ["41", "42"]
        assert left.bounding_box()["y"] == right.bounding_box()["y"] and "notes.txt" in left.inner_text()


def test_an_audit_is_one_file(browser, matrix):
    with visiting(browser, (matrix.user.folder / "smells.html").as_uri()) as page:
        assert re.match(r"Notes scores \d+ of 100", page.locator("h1:visible").inner_text()) and flaws(page) == []
        assert "PATCH /notes/{id}" in page.inner_text("main")


def test_every_link_leads_somewhere_and_no_file_holds_a_secret(sites, matrix):
    files = {path.name: path.read_text() for path in sites[0].iterdir()}
    single = (matrix.user.folder / "page/report.html").read_text()

    for name, text in files.items():
        assert SECRET not in text and matrix.token not in text, name
        for target, anchor in re.findall(r'<\w+ [^>]*(?:href|src)="(?!data:,)([^"#]*)#?([^"]*)"', text):
            assert not anchor or f'id="{anchor}"' in files[target or name], (name, anchor)
            assert (target or name) in files
    ids = re.findall(r'<\w+ [^>]*\bid="([^"]+)"', single)
    assert set(re.findall(r'<\w+ [^>]*(?:href|src)="#?([^"]*)"', single)) - set(ids) == {"data:,"}
    assert len(ids) == len(set(ids)) and matrix.token not in single


def test_the_snapshot_alone_gives_the_same_page(matrix, evx, tmp_path):
    snapshot = shutil.copy(matrix.user.folder / "page/report.snapshot.json", tmp_path / "s.json")

    evx("pack", "render-generated", "--snapshot", snapshot, "--html", tmp_path / "again.html")

    assert (tmp_path / "again.html").read_bytes() == (matrix.user.folder / "page/report.html").read_bytes()
    snapshot.write_text(json.dumps(json.loads(snapshot.read_text()) | {"schema": "ax.generated-report-snapshot/v2"}))
    assert evx.error("pack", "render-generated", "--snapshot", snapshot).code == "schema_unsupported"


def test_any_run_can_be_one_file_and_no_run_is_an_empty_site(experiment, evx, tmp_path):
    evx("view", "--record", experiment, "--html", tmp_path / "one.html")
    evx("view", "--record", tmp_path, "--out", tmp_path / "site")

    page = (tmp_path / "one.html").read_text()
    assert page.count('<div class="page" id="trial-') == 16 and "cat hint.txt" in page and SECRET not in page
    assert "There are no results to show." in (tmp_path / "site/index.html").read_text()


def test_a_site_appears_whole_or_not_at_all(experiment, evx, tmp_path, monkeypatch):
    view = ("view", "--record", experiment, "--out")
    assert evx.error(*view, tmp_path).code == "output_exists"
    assert evx.error(*view, experiment / "site").code == "output_invalid"
    assert evx.error(*view, tmp_path / "site", "--page", "trails").message.endswith('Did you mean "trials"?')
    monkeypatch.setattr(site.Site, "_pair", lambda *_: 1 / 0)

    with pytest.raises(ZeroDivisionError):
        evx(*view, tmp_path / "site")
    assert list(tmp_path.iterdir()) == []


def test_the_first_page_does_not_grow_with_the_run():
    def first_page(count):
        rows = [row(n, task=f"t{n // 2}", column="ab"[n % 2], pair=1 + n // 2, reason="x" * 2000) for n in range(count)]
        return len(site.Site(Report(name="n", kind="k", rows=tuple(rows))).page("index"))

    assert first_page(3000) < 1.02 * first_page(300) < 300_000
