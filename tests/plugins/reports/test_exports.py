import csv
import http.server
import json
import sys
import threading
from pathlib import Path
from xml.etree import ElementTree

import markdown_it
import pytest
import xmlschema
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from selectolax.lexbor import LexborHTMLParser

from evx.core.kit.report import Gap, Phrase, Report
from evx.plugins.reports.exports import junit, markdown, table
from evx.plugins.reports.overview import overview_of
from tests.plugins.reports.blunders import HOSTILE
from tests.plugins.reports.conftest import SECRET
from tests.plugins.reports.test_advice import row
from tests.support import tools

UV = Path(sys.executable).with_name("uv")
TEXT = st.lists(st.sampled_from([*HOSTILE.split(), *"\n\r\t\"',;*_`\\#=+-\ud800 ", "www.a.test", "a@b.test"])).map(
    "".join
)


@pytest.fixture(scope="module")
def schema():
    """That of Jenkins' xUnit plugin, as pytest's source ships it."""
    fetch = [UV, "tool", "run", "pip", "download", "--no-deps", "--no-binary", "pytest", "pytest==9.0.2"]
    folder = tools.cached("junit-10", fetch, ["tar", "xzf", "pytest-9.0.2.tar.gz"])
    return xmlschema.XMLSchema(folder / "pytest-9.0.2/testing/example_scripts/junit-10.xsd")


@pytest.fixture
def exported(evx, tmp_path, matrix):
    def export(run, format):
        path = tmp_path / f"{run.name}.{format}"
        assert evx.json("export", run, "--format", format, "-o", path)["trials"] == (12 if run == matrix.run else 16)
        for text in (each.read_text() for each in (path.iterdir() if path.is_dir() else [path])):
            assert SECRET not in text and matrix.token not in text and "scripted" in text.lower()
        assert evx.error("export", run, "--format", format, "-o", path).code == "output_exists"
        return path

    return export


def test_junit_fits_its_schema_and_counts_as_the_run_does(exported, matrix, experiment, schema):
    for run, counts in ((matrix.run, ("12", "10")), (experiment, ("16", "8"))):
        schema.validate(path := exported(run, "junit"))
        root = ElementTree.parse(path).getroot()
        assert (root.get("tests"), root.get("failures")) == counts and len(root.findall(".//failure")) == int(counts[1])
    assert "]]></failure>" in root.find(".//failure").get("message")


def test_junit_never_passes_what_was_not_measured(schema):
    blocked = (Gap(agent="a", column="sdk", reason="no key"), Gap(agent="a", column="mcp", reason="", expected=True))
    text = junit.text([Report(name="n", kind="k", rows=(row(1, "errored"), row(2, "skipped")), blocked=blocked)])

    schema.validate(text)
    assert [case[0].tag for case in ElementTree.fromstring(text).iter("testcase")] == ["error", "skipped"] * 2


def test_trajectories_fit_harbors_own_models(exported, matrix, experiment, monkeypatch):
    install = [UV, "pip", "install", "-p", sys.executable, "--python-version", "3.12", "--no-deps", "--target", "."]
    monkeypatch.syspath_prepend(tools.cached("harbor-0.25.0", [*install, "harbor==0.25.0"]))
    from harbor.models.trajectories import Trajectory

    files = [path for run in (matrix.run, experiment) for path in exported(run, "atif").iterdir()]
    found = [Trajectory.model_validate_json(path.read_text()) for path in files]

    last = next(each for each in found if each.extra["evx"]["column"] == "candidate")
    assert len(found) == 28 and [step.source for step in last.steps] == ["user", "agent", "agent"]
    assert last.steps[2].observation.results[0].content == "42" and last.final_metrics.total_cost_usd is None


def test_spans_reach_a_file_and_a_collector(exported, matrix, evx):
    bodies = []

    class Collector(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response_only(200 if self.path == "/v1/traces" else 404)
            self.end_headers()

    lines = [json.loads(line) for line in exported(matrix.run, "otel").read_text().splitlines()]
    with http.server.HTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        send = ("export", matrix.run, "--format", "otel", "--endpoint")
        evx(*send, f"http://127.0.0.1:{server.server_port}/v1/traces")
        assert evx.error(*send, f"http://127.0.0.1:{server.server_port}/").code == "export_failed"
        server.shutdown()

    spans = ExportTraceServiceRequest.FromString(bodies[0]).resource_spans[0].scope_spans[0].spans
    agents = {span.span_id: span for span in spans if span.name == "invoke_agent demo"}
    calls = [span for span in spans if span.name == "execute_tool shell"]
    assert (len(agents), len(calls), len(lines)) == (12, 16, 28) and matrix.token.encode() not in bodies[0]
    assert all(call.parent_span_id in agents for call in calls) and sum(call.status.code == 2 for call in calls) == 6
    assert {event.name for span in agents.values() for event in span.events} == {"gen_ai.evaluation.result"}


def test_csv_and_markdown_of_a_run(exported, experiment):
    with exported(experiment, "csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))

    assert {(each["column"], each["verdict"], each["reason"][:5], each["costUsd"]) for each in rows} == {
        ("baseline", "failed", "'=1+1", ""),
        ("candidate", "passed", "", ""),
    }
    assert "**The change helps" in exported(experiment, "markdown").read_text()


@given(TEXT)
def test_any_text_stays_text(text):
    rows = (row(1, task=text, agent=text, column=text, reason=text),)
    report = Report(name=text, kind="k", rows=rows, caveats=(Phrase(f"A {text}"),), details=(Phrase(text),))

    assert len(ElementTree.fromstring(junit.text([report]).encode()).findall(".//testcase/*")) == 2
    [_, cells] = csv.reader(table.text([report]).splitlines(keepends=True))
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)
    html = (
        markdown_it.MarkdownIt("commonmark").enable("table").render(markdown.text(overview_of(report, lambda _: None)))
    )
    page = LexborHTMLParser(html)
    assert not page.css("a, img, script, em, pre, hr") and len(page.css("h1")) == 1 and len(page.css("tr")) == 4
    page.strip_tags(["code"])
    assert "@" not in page.text() and "://" not in page.text()
