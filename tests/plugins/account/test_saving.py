"""Automatic saving of runs, against the real service."""

import base64
import gzip
import hashlib
import json
import random
import signal
import uuid

import pytest

from evx.plugins.account import traces
from evx.plugins.demo.surfaces import notes
from tests.plugins.account.conftest import keep_login, retried, run_arguments
from tests.support.user import last_error, wait_until

SECRET = "damson-cheese-4471"


@pytest.fixture
def study(study):
    """Each trial leaves a line in `calls`, and prints something of its own."""
    study.calls = study.user.folder / "calls"
    study.calls.touch()
    study.agent(f"echo >> {study.calls}; pwd; cp hint.txt answer.txt")
    return study


def trials_run(study):
    return len(study.calls.read_text())


def stored(user, cloud, file):
    trace = user.json("api", "GET", f"/experiments/{cloud['experimentId']}/traces/{file['sha256']}")
    return gzip.decompress(base64.b64decode(trace["gzipBase64"]))


def by_name(cloud):
    return {name: file for file in cloud["traces"]["files"] for name in file["names"]}


def test_a_run_is_registered_first_and_saved_with_redacted_traces(user, member, study, wire):
    user.env |= {"SHOP_TOKEN": SECRET, "MAX_TOKENS": "123456"}
    study.agent(f'echo >> {study.calls}; echo "key {SECRET} 123456"; echo plain >&2; cp hint.txt answer.txt')
    study.manifest["task"]["prompt"] += f" Use {SECRET}."
    study.manifest["verifier"]["controls"] = {"negative": {"answer": "no"}}
    ran_before = {}
    wire.before = lambda line: ran_before.setdefault(line.split()[0], trials_run(study))

    printed = user.json(*run_arguments(study))

    cloud, files = printed["cloud"], by_name(printed["cloud"])
    assert ran_before == {"GET": 0, "POST": 0, "PUT": 4} and "cloud" not in study.result()
    saved = user.json("experiment", "get", cloud["experimentId"])
    assert saved["result"]["trials"] == study.result()["trials"] and saved["comparison"] == printed["comparison"]
    assert (cloud["status"], cloud["traces"]["status"], cloud["experimentUrl"]) == ("saved", "complete", saved["url"])
    assert SECRET not in json.dumps(saved) and "negative/check/verifier.stdout" in files
    out, err = files["1-baseline/agent.stdout"], files["1-baseline/agent.stderr"]
    assert stored(user, cloud, out) == b"key [REDACTED:known-value] 123456\n"
    assert out["copySha256"] == hashlib.sha256(stored(user, cloud, out)).hexdigest() != out["sha256"]
    assert out["redaction"]["replacements"] == {"known-value": 1} and "variables" in out["redaction"]["redactors"]
    assert (stored(user, cloud, err), err["copySha256"], err["redaction"]) == (b"plain\n", err["sha256"], None)
    assert cloud["traces"]["coverage"]["notCollected"] == {"changes.json": 4}
    assert user.json("experiment", "validate", "out")["evidenceChecked"]
    user.json("experiment", "get", cloud["experimentId"], "--output", "copy.json")
    assert not user.json("experiment", "validate", "copy.json", "--schema-only")["evidenceChecked"]
    assert [each["name"] for each in user.json("projects", "list")["items"]] == ["CLI experiments"]
    assert not list(user.folder.glob(".evx-*"))

    del user.env["SHOP_TOKEN"]
    assert user.json("experiment", "upload", "out")["cloud"] == cloud
    user.env["OTHER_TOKEN"] = "plain"
    error = user.error("experiment", "upload", "out")
    assert error["details"]["reason"] == "trace_conflict" and stored(user, cloud, err) == b"plain\n"
    assert len(user.json("experiment", "list")["items"]) == 1


@pytest.mark.parametrize("value", ["task", "1", "baseline", "passed", "kind"])
def test_a_secret_that_equals_one_of_evxs_own_words_costs_no_result(user, member, study, value):
    user.env["SHOP_TOKEN"] = value

    printed = user.json(*run_arguments(study, execution={"kind": "local"}))

    saved = user.json("experiment", "get", printed["cloud"]["experimentId"])
    assert saved["comparison"] == study.result()["comparison"]


def test_the_same_command_later_is_a_new_experiment_in_the_named_project(user, member, study):
    project = user.json("projects", "create", "--name", "Docs")["id"]
    first = user.json(*run_arguments(study, "--project", project))["cloud"]
    assert user.error(*run_arguments(study, "--project", project))["code"] == "output_exists"
    study.output.rename(user.folder / "earlier")

    second = user.json(*run_arguments(study, "--project", project))["cloud"]

    listed = user.json("experiment", "list", "--project", project)["items"]
    assert [each["id"] for each in listed] == [second["experimentId"], first["experimentId"]]


@pytest.mark.parametrize(
    "code", ["scope_required", "terms_required", "token_expired", "not_found", "network_error", "not_authenticated"]
)
def test_a_preflight_error_stops_the_run(user, member, service, study, wire, code):
    token = service.token(member, read_only=code == "scope_required", expired=code == "token_expired")
    path = keep_login(user, service.origin, service.account(terms=False).token if code == "terms_required" else token)
    if code == "network_error":
        wire.lose_reply("GET", "/account")
    if code == "not_authenticated":
        path.unlink()
        user.env["EVX_API_ORIGIN"] = service.origin

    error = user.error(*run_arguments(study, *(["--project", uuid.uuid4()] if code.startswith("not_") else [])))

    assert error["code"] == code and not trials_run(study) and not study.output.exists()
    assert all(line.startswith("GET") for line in wire.sent)


def test_local_only_contacts_nothing_and_the_result_can_be_saved_later(user, member, study, wire):
    assert study.run()["cloud"] == {"status": "local-only", "reason": "requested"} and not wire.sent
    assert user.error(*study.arguments(), "--project", uuid.uuid4())["code"] == "usage"
    project = user.json("projects", "create", "--name", "Docs")["id"]

    with (study.output / "result.json").open() as stdin:
        piped = user.json("experiment", "upload", "-", "--project", project, stdin=stdin)["cloud"]
    whole = user.json("experiment", "upload", "out/result.json", "--project", project)["cloud"]

    assert piped["traces"]["saved"] == 0 and "standard input" in piped["traces"]["files"][0]["reason"]
    assert (whole["experimentId"], whole["traces"]["status"]) == (piped["experimentId"], "complete")
    (user.folder / "edited.json").write_text(json.dumps(study.result()).replace('"failed"', '"passed"', 1))
    assert user.error("experiment", "upload", "edited.json")["code"] == "result_invalid"


def test_a_declaration_runs_once_with_its_own_manifest_in_its_own_account(user, member, service, study):
    id = str(uuid.uuid4())
    (user.folder / "declared").write_text(json.dumps({"id": id, "manifest": study.manifest}))
    user.json("api", "POST", "/experiments", "--file", "declared")
    assert user.json("experiment", "get", id)["status"] == "declared"

    error = user.error(*run_arguments(study, "--experiment", id, seed=8))
    assert error["code"] == "manifest_mismatch" and "seed" in error["message"] and not trials_run(study)
    assert user.json(*run_arguments(study, "--experiment", id, seed=7))["cloud"]["experimentId"] == id
    study.output = user.folder / "again"
    assert user.error(*run_arguments(study, "--experiment", id))["code"] == "result_exists" and trials_run(study) == 4
    study.run()
    assert user.error("experiment", "upload", "again", "--experiment", id)["details"]["reason"] == "result_exists"
    keep_login(user, service.origin, service.account().token)
    assert user.error("experiment", "upload", "out", "--experiment", id)["details"]["reason"] == "not_found"


def test_a_failed_registration_gives_the_run_command_which_registers_once_even_when_raced(user, member, study, wire):
    wire.lose_reply("POST", "/experiments")

    error = user.error(*run_arguments(study))

    again = error["details"]["retry"]["args"]
    assert (error["code"], again) == ("EXPERIMENT_REGISTRATION_FAILED", list(map(str, run_arguments(study))))
    assert not trials_run(study) and not study.output.exists()
    racers = [user.start(*again) for _ in range(2)]
    assert sorted((racer.communicate(), racer.returncode)[1] for racer in racers) == [0, 1] and trials_run(study) == 4
    [only] = user.json("experiment", "list")["items"]
    assert (only["id"], only["status"]) == (error["details"]["cloud"]["experimentId"], "completed")


@pytest.mark.parametrize(
    ("method", "ending", "status", "files"),
    [("PUT", "/result", "unconfirmed", "not-sent"), ("POST", "/traces", "saved", "unconfirmed")],
)
def test_a_failed_save_gives_a_command_that_only_saves(user, member, study, wire, method, ending, status, files):
    wire.lose_reply(method, ending)

    error = user.error(*run_arguments(study))

    cloud = error["details"]["cloud"]
    assert (error["code"], cloud["status"]) == ("EXPERIMENT_SAVE_FAILED", status)
    assert {file["status"] for file in cloud["traces"]["files"]} == {files} and wire.sent.count(wire.sent[-1]) == 1
    upload = ["experiment", "upload", str(study.output / "result.json"), "--experiment", cloud["experimentId"]]
    assert error["details"]["retry"]["args"] == [*upload, "--api-origin", cloud["apiOrigin"]]
    assert retried(user, error)["cloud"]["traces"]["status"] == "complete" and trials_run(study) == 4


@pytest.mark.parametrize("then", ["upload", "resume"])
def test_a_cancelled_run_can_be_saved_as_it_stands_or_finished(user, member, study, then):
    study.agent(f"echo >> {study.calls}; until [ -e {user.folder}/go ]; do sleep 0.05; done")
    process = user.start(*run_arguments(study))
    wait_until(lambda: trials_run(study))
    process.send_signal(signal.SIGINT)
    error = last_error(process.communicate()[1])
    (user.folder / "go").touch()
    id = error["details"]["cloud"]["experimentId"]

    assert process.returncode == 130 and user.json("experiment", "get", id)["status"] == "declared"
    if then == "upload":
        assert retried(user, error)["cloud"]["experimentId"] == id
    finished = user.json("resume", "out")["cloud"]["experimentId"]
    outcomes = {each["id"]: each["outcome"] for each in user.json("experiment", "list")["items"]}
    assert outcomes == {id: "incomplete", finished: "inconclusive"} and (finished == id) == (then == "resume")


def test_what_cannot_be_attached_is_an_explicit_omission(user, member, study, wire):
    noise = base64.b85encode(random.Random(1).randbytes(1_500_000), pad=True)
    streams = {
        "2,097,152 bytes for a file": b"x " * (1 << 20) + b"x",
        "Compressed": b" ".join(noise[at : at + 15] for at in range(0, len(noise), 15)),
        "not UTF-8": b"\xff\xfe",
        "JSON key": json.dumps({SECRET: 1}).encode(),
        "missing": b"gone",
        "link": b"linked",
        "size and hash": b"edited",
        None: b"x " * (1 << 20),
    }
    study.write({f"streams/{number}": content for number, content in enumerate(streams.values())})
    study.agent(f"cat {study.folder}/streams/$(wc -l < {study.calls}) >&2; echo >> {study.calls}")
    user.env["SHOP_TOKEN"] = SECRET
    study.run(repetitions=4, limits={"concurrency": 1})
    paths = {why: study.output / "evidence" / hashlib.sha256(each).hexdigest() for why, each in streams.items()}
    paths["missing"].unlink()
    paths["link"].symlink_to(paths["link"].rename(user.folder / "elsewhere"))
    paths["size and hash"].write_bytes(b"EDITED")
    (stray := paths["link"].with_name(hashlib.sha256(b"stray").hexdigest())).write_bytes(b"stray")

    cloud = user.json("experiment", "upload", "out")["cloud"]

    files = {file["sha256"]: file for file in cloud["traces"]["files"]}
    assert (cloud["traces"]["status"], cloud["traces"]["omitted"]) == ("partial", 7) and stray.name not in files
    assert all(why in files[path.name]["reason"] for why, path in paths.items() if why)
    assert stored(user, cloud, files[paths[None].name]) == streams[None]
    listed = user.json("api", "GET", f"/experiments/{cloud['experimentId']}/traces")["items"]
    assert sum(each["status"] == "omitted" for each in listed) == 7


def test_files_past_an_experiments_room_are_omitted_the_same_way_on_a_retry(user, member, study):
    study.agent(f"(pwd; yes 'some words') | head -c {2 << 20} >&2")

    cloud = user.json(*run_arguments(study, repetitions=4))["cloud"]

    [omitted] = [file for file in cloud["traces"]["files"] if file["status"] == "omitted"]
    assert "16,777,216 bytes for one experiment" in omitted["reason"]
    assert user.json("experiment", "upload", "out")["cloud"] == cloud


def test_an_observers_files_are_no_streams():
    names = ("observer/syscalls.log", "observer/stdout", "gateway.jsonl", "facts.json", "check/verifier.stderr")
    artifacts = [traces.Artifact(name=name, path="", sha256="0" * 64, bytes=0) for name in names]

    assert [each.name for each in artifacts if traces.is_stream(each)] == ["check/verifier.stderr"]


def test_a_pack_run_saves_the_same_way(user, member, wire):
    with notes(user.folder / "notes") as env:
        user.env |= env
        flags = "--harness", "demo", "--scripted", "--sandbox", "local", "--skip-review", "--surface", "api"
        wire.lose_reply("PUT", "/result")
        error = user.error("pack", "run", "--pack", "notes/pack.yaml", "-o", "out", "--task", "add-note", *flags)

    cloud = retried(user, error)["cloud"]

    [saved] = user.json("experiment", "list")["items"]
    assert (saved["id"], saved["kind"], saved["outcome"], saved["scripted"]) == (
        cloud["experimentId"],
        "pack",
        "passed",
        True,
    )
    assert cloud["traces"]["status"] == "complete" and any(name.endswith("/trace.json") for name in by_name(cloud))


def test_a_suite_run_saves_the_same_way(user, member):
    user.json("suite", "init", "--example")

    done = user.run("suite", "run", "example", "--json", prefix=())

    [cloud] = json.loads(done.stdout.splitlines()[-1])["receipt"]["cloud"]
    [saved] = user.json("experiment", "list")["items"]
    assert (saved["id"], saved["kind"], saved["status"]) == (cloud["experimentId"], "suite", "completed")
    assert cloud["traces"]["status"] == "complete" and any(name.endswith("/trace.json") for name in by_name(cloud))
    [note] = user.folder.rglob("cloud.json")
    assert user.json("experiment", "upload", note.parent)["cloud"] == cloud
    assert not list(user.folder.rglob(".evx-pending-*"))
