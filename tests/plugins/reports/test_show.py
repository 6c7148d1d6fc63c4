import fcntl
import json
import os
import pty
import re
import shutil
import struct
import termios

import pytest

from evx.core import registry
from evx.core.kit.report import Phrase, Selection, locator
from evx.core.record import Record
from evx.plugins.reports import reading
from tests.plugins.reports.conftest import SECRET


def first(evx, folder, verdict="failed"):
    return next(each["locator"] for each in evx.report(folder)["trials"] if each["verdict"] == verdict)


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new, 1))


def in_terminal(user, columns, *arguments):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 50, columns, 0, 0))
    process, printed = user.start(*arguments, stdout=theirs), b""
    os.close(theirs)
    with pytest.raises(OSError):  # It comes when the other end closes.
        while True:
            printed += os.read(ours, 1 << 16)
    assert process.communicate()[1] == ""
    return printed.decode().replace("\r\n", "\n")


def test_a_terminal_gets_panels_and_anything_else_the_same_words_unframed(user, experiment, evx):
    plain, user.env["TERM"] = evx("show", "--record", experiment), "xterm"
    framed = in_terminal(user, 100, "show", "--record", experiment)
    narrow = in_terminal(user, 40, "show", "--record", experiment)
    user.env["NO_COLOR"] = "1"

    assert plain == narrow == in_terminal(user, 100, "show", "--record", experiment)
    assert "╭" in framed and re.sub(r"\x1b\[[\d;]*m|[\s╭╮╰╯│─]", "", framed) == re.sub(r"\s", "", plain)
    assert "The change helps" in plain and "SCRIPTED" in plain and "0/8 (0\N{EN DASH}32%)" in plain
    assert r"\x1b[2J" in plain and "\x1b[2J" not in framed and SECRET not in plain


def test_json_has_the_same_verdict_and_figures(experiment, evx):
    shown, result = evx.json("show", "--record", experiment), json.loads((experiment / "result.json").read_text())
    [report] = shown["reports"]

    assert shown["schema"] == "evx.report-show/v1" and report["headline"].startswith("The change helps")
    assert [cell["passed"] for cell in report["cells"]] == [{"count": 0, "total": 8}, {"count": 8, "total": 8}]
    last = report["effect"]["points"][-1]
    assert [last["low"], last["high"]] == result["comparison"]["interval"]
    assert {each["locator"] for each in report["trials"]} == {
        locator(result["runId"], t["id"]) for t in result["trials"]
    }
    assert evx.report(experiment / "result.json") == report and SECRET not in json.dumps(shown)


def test_each_surface_of_a_trial(experiment, evx):
    def shown(*flags):
        text = evx("show", id, *flags, "--record", experiment)
        assert SECRET not in text + evx("show", id, *flags, "--record", experiment, "--json")
        return text

    id = first(evx, experiment)

    assert re.search(r"FAILED: =1\+1.*Kind +experiment.*Checks\n  failed", shown(), re.S)
    assert re.search(r"Copy hint.txt.*Step 1: command sh\n  ls.*Step 2.*41", shown("--execution"), re.S)
    assert re.findall(r"Step \d", shown("--execution", "--grep", "CAT ")) == ["Step 2"]
    assert re.search(r"verify.sh\n +1  grep -q 42", shown("--source"))
    assert re.findall(r"(?m)^  (\w+)", shown("--timing")) == ["Phase", "setup", "agent", "judge"]
    assert "Offset" not in shown("--timing") and re.search("Interval +Parent +Offset", shown("--timing=full"))
    diff = shown("--diff")
    assert re.findall(r"(?m)^(\S+) \((\w+)\)", diff) == [
        ("answer.txt", "added"),
        ("blob", "added"),
        ("notes.txt", "changed"),
        ("old.txt", "deleted"),
    ]
    assert "   one\n  -two\n  +[REDACTED" in diff and "It is not text." in diff


def test_what_is_refused(experiment, evx):
    id, run = first(evx, experiment), evx.report(experiment)["facts"]["Run"]
    refusals = {
        ("--source",): "usage",
        (id, "--source", "--timing"): "usage",
        (id, "--grep", "x"): "usage",
        (id.lower(),): "usage",
        (id[:-1],): "usage",
        (id, "--run", run): "usage",
        ("--run", run, "--experiment", "hint"): "usage",
        ("@1" + "0" * 12,): "trial_not_found",
        ("--run", run[:6]): "run_not_found",
        ("--experiment", "hin"): "unknown_experiment",
        ("--findings", experiment / "run.json"): "findings_invalid",
    }

    assert {flags: evx.error("show", "--record", experiment, *flags).code for flags in refusals} == refusals
    assert evx.error("show", experiment).fix.endswith(f"--record {experiment}")
    assert "--execution" in evx.error("show", "--executoin").message
    assert evx.error("show", "--record", experiment / "none").code == "run_not_found"


def test_a_root_shows_each_run_and_one_that_is_damaged_hides_no_other(copy, matrix, evx):
    def names(*flags):
        return [each["name"] for each in evx.json("show", "--record", root, *flags)["reports"]]

    root, id = copy.parent, first(evx, copy)
    shutil.copytree(matrix.run, root / "pack")
    run = evx.report(copy)["facts"]["Run"]

    assert sorted(names()) == ["hint", "notes"] and names("--run", run) == names("--experiment", "hint") == ["hint"]
    assert evx.json("show", id, "--record", root)["trial"]["runId"] == run
    for name in ("journal.jsonl", "plan.json"):
        edit(root / "pack" / name, "{", "<")
        assert names() == names("--run", run) == ["hint"] and f"{name}" in evx("show", "--record", root)


def test_a_job_selects_what_is_current_in_the_default_root(copy, evx, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert evx.json("show")["reports"][0]["trialsTotal"] == 0 and "--record" in evx("show")
    (tmp_path / ".evx").mkdir()
    copy.parent.rename(tmp_path / ".evx/record")
    run, asked = Record.open(tmp_path / ".evx/record/copy").run, []

    def current(root, experiments):
        asked.append(experiments)
        return Selection(name="project", slots={root / "copy": {run.plan.slots[0].id}}, caveats=(Phrase("15 stale"),))

    monkeypatch.setattr(registry.get("job", "experiment"), "current", current, raising=False)
    [report] = evx.json("show", "--experiment", "a", "--experiment", "b")["reports"]

    assert (report["name"], report["trialsTotal"], report["effect"], asked) == ("project", 1, None, [["a", "b"]])
    assert "15 stale" in report["caveats"]
    assert evx.json("show", "--run", run.header.id)["reports"][0]["trialsTotal"] == 16


def test_a_job_without_a_report_gets_the_plain_one(experiment, evx, monkeypatch):
    monkeypatch.delattr(type(registry.get("job", "experiment")), "report")

    report = evx.report(experiment)

    assert report["headline"] == "8 of 16 trials passed."
    assert [cell["agent"] for cell in report["cells"]] == ["baseline", "candidate"]


def test_damaged_evidence_is_shown_as_such_and_hides_nothing_else(copy, evx):
    id = first(evx, copy)
    files = {each["name"]: copy / each["path"] for each in evx.json("show", id, "--record", copy)["trial"]["artifacts"]}
    before = evx.report(copy)
    files["trace.json"].write_text("{}")
    files["agent.stdout"].unlink()

    shown = evx.json("show", id, "--record", copy, "--diff")

    assert shown["problems"] == ["trace.json is damaged: its hash has changed.", "agent.stdout is missing."]
    assert len(shown["changes"]) == 4 and evx.report(copy) == before
    evx("view", "--record", copy, "--out", copy.parent / "site")
    page = (copy.parent / f"site/trial-{id[1:]}.html").read_text()
    assert "trace.json is damaged" in page and "notes.txt" in page


@pytest.mark.parametrize("name", ["run.json", "plan.json", "journal.jsonl"])
def test_a_newer_format_is_refused_by_name(copy, evx, name):
    edit(copy / name, '/v1"', '/v9"')

    for command in (["show", "--record", copy], ["export", copy.parent, "--format", "csv", "-o", copy.parent / "x"]):
        error = evx.error(*command)
        assert error.code == "schema_unsupported" and re.search(r'"evx\.\w+/v9"', error.message)


def test_an_unfinished_run_concludes_nothing(copy, evx):
    lines = (copy / "journal.jsonl").read_text().splitlines(keepends=True)
    (copy / "journal.jsonl").write_text("".join(lines[:-3]) + lines[-3][:50])

    report = evx.report(copy)

    assert report["headline"].startswith("No answer") and report["counts"]["skipped"] == 3 and not report["effect"]
    assert [cell["interval"] for cell in report["cells"]] == [None, None]


def test_a_large_run_is_read_from_its_index_while_that_is_true(copy, evx, monkeypatch):
    whole, id = evx.report(copy), first(evx, copy)
    trial = evx.json("show", id, "--record", copy)
    monkeypatch.setattr(reading, "INDEXED_ABOVE", 10)
    assert evx.report(copy) == whole and SECRET not in (copy / reading.INDEX).read_text()

    with monkeypatch.context() as patched:
        patched.delattr(Record, "open")
        assert evx.report(copy) == whole and evx.json("show", id, "--record", copy) == trial
    (copy / reading.INDEX).write_text((copy / reading.INDEX).read_text()[:-4000])
    assert all(evx("show", each["locator"], "--record", copy, "--timing") for each in whole["trials"])
    edit(copy / "journal.jsonl", '"status":"passed"', '"status":"failed"')
    assert evx.report(copy)["counts"]["failed"] == 9


def test_a_projects_results_are_found_from_its_subfolders_but_not_from_a_project_inside_it(user):
    user.json("suite", "init", "--example")
    assert user.run("suite", "run", "example").returncode == 0

    user.folder = user.folder / "evals"
    assert "1 of 1 trial passed" in user.run("show").stdout

    (user.folder / "evx.config.py").touch()
    assert "no results" in user.run("show").stdout
