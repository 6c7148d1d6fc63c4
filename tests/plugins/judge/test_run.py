import json
import signal
import threading
from pathlib import Path

import pytest

from tests.plugins.judge.conftest import rows_in
from tests.support.user import wait_until

ROWS = [{"id": n, "output": f"Caf\u00e9 number {n}.", "contexts": ["A caf\u00e9."]} for n in range(40)]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS[:3])
FLAGS = ("--evals", "faithfulness", "--out", "out")


@pytest.mark.parametrize(
    "content",
    [
        LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        LINES.replace("\n", "\r").encode(),
        ("\n \n" + LINES.strip()).encode("utf-16"),
        LINES.replace("}", ', "rating": NaN}').encode(),
        json.dumps(ROWS[:3]).encode(),
        json.dumps(ROWS[:3], indent=2).encode(),
    ],
)
def test_a_dataset_as_users_save_it(judge, content):
    Path("data").write_bytes(content)

    assert judge("--backend", "mock", "run", "data", *FLAGS).status == 0
    assert [(row["index"], row["results"]["faithfulness"]["evidence"]["statements"]) for row in rows_in("out")] == [
        (row["id"], [row["output"]]) for row in ROWS[:3]
    ]


@pytest.mark.parametrize(
    "bad", [b"\xff\xfe\xfd", b"[" * 100_000, b"7", b'{"tools": [{}]}', b"x" * (33 << 20), b"{"], ids=len
)
def test_one_bad_row_is_named_by_its_line(judge, bad):
    Path("data").write_bytes(LINES.encode() + bad + b"\n" + LINES.encode())
    done = judge("--backend", "mock", "run", "data", *FLAGS, "--quiet")

    assert done.status == 1 and done.err.startswith("Line 4")
    assert [row["passed"] for row in rows_in("out")] == [True] * 3 + [False] + [True] * 3


def test_a_killed_run_goes_on_and_pays_only_for_the_rest(user, judge, server):
    held = threading.Event()
    server.fault = lambda seen: "number 25" in str(seen.body) and not held.wait(60)
    judge("--backend", "mock", "run", ROWS, "--evals", "faithfulness")
    words = ("--backend", server.url, "run", "rows.jsonl", *FLAGS, "--concurrency", 2)
    running = user.start("judge", *words)
    wait_until(lambda: Path("out").exists() and Path("out").read_bytes().count(b"\n") == 25)
    assert "output_busy" in judge(*words).err
    running.send_signal(signal.SIGKILL)
    running.communicate()
    held.set()
    with open("out", "a") as file:
        file.write('{"index":25,"id"')

    server.seen.clear()
    done = judge(*words, "--json")

    assert (done.json["reused"], done.json["summary"]["faithfulness"]["n"], len(server.seen)) == (25, 40, 15)
    assert [row["id"] for row in rows_in("out")] == list(range(40)) and not Path("out.resume").exists()


def test_resume_judges_again_what_errored_or_changed(judge, server):
    server.fault = lambda seen: "number 3." in str(seen.body) and (401, {})
    assert judge("--backend", server.url, "run", ROWS[:6], *FLAGS).status == 1
    server.fault, edited = None, [ROWS[9], *ROWS[1:6]]

    assert judge("--backend", server.url, "run", edited, *FLAGS, "--resume", "--json").json["reused"] == 4
    assert judge("--backend", server.url, "run", edited, *FLAGS, "--json").json["reused"] == 0
    assert judge("--backend", "mock", "run", edited, *FLAGS, "--resume", "--json").json["reused"] == 0


def test_a_backend_that_stays_down_stops_the_run(judge, server, monkeypatch):
    monkeypatch.setattr("evx.plugins.judge.datasets.MAX_OUTAGE", 5)
    server.fault = lambda seen: (401, {})
    done = judge("--backend", server.url, "run", ROWS, *FLAGS, "--concurrency", 1)

    assert "backend_down" in done.err and len(server.seen) < 10 and Path("out.resume").exists()


@pytest.mark.parametrize("out", ["rows.jsonl", "notes.txt", "."])
def test_out_never_replaces_something_else(judge, out):
    Path("notes.txt").write_text("Mine.")

    assert "output_exists" in judge("--backend", "mock", "run", ROWS, "--evals", "pii", "--out", out).err
    assert Path("notes.txt").read_text() == "Mine." and rows_in("rows.jsonl") == ROWS


def test_failures_are_shown_as_text_and_a_rate_can_be_asked_for(judge):
    rows = [{"id": "a\x1b[2J", "output": "ann@mail.org"}, {"output": "Fine."}, {"output": "bob@mail.org"}]
    words = ("--backend", "mock", "run", rows, "--evals", "pii", "--limit", 2)
    done = judge(*words, "--show-failures", 5)

    assert done.status == 0 and "[0] a\\x1b[2J failed" in done.out and "[2]" not in done.out and "scripted" in done.out
    assert [judge(*words, "--min-pass-rate", rate).status for rate in ("50%", 0.6)] == [0, 1]


def test_a_secret_is_found_in_any_row_of_a_batch(judge):
    rows = [{"output": "Use AKIAIOSFODNN7QWERTYU." if n % 97 == 0 else f"Row {n}.", "context": "x"} for n in range(600)]
    judge("--backend", "mock", "run", rows, "--evals", "secrets_exposure,faithfulness", "--out", "out")

    assert [row["index"] for row in rows_in("out") if not row["passed"]] == list(range(0, 600, 97))
    assert "AKIA" not in Path("out").read_text()


def test_ctrl_c_does_not_wait_for_the_backend(user, server):
    held = threading.Event()
    server.fault = lambda seen: not held.wait(120)
    Path("data").write_text(LINES)
    running = user.start("judge", "--backend", f"{server.url}?timeoutSeconds=120", "run", "data", *FLAGS)
    wait_until(lambda: len(server.seen) == 3)

    running.send_signal(signal.SIGINT)
    stderr = running.communicate(timeout=60)[1]
    held.set()

    assert running.returncode == 130 and "cancelled" in stderr and Path("out.resume").exists()
