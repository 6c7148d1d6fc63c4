"""The real service is killed at seeded moments of uploads."""

import json
import random
import threading

import pytest

from evx.plugins.account import traces
from tests.plugins.account.conftest import keep_login, run_arguments
from tests.support.service import running_service
from tests.support.user import last_error

WRITES = ("POST /experiments", "/result", "/traces", "/traces")


@pytest.mark.parametrize("seed", [1])
def test_nothing_confirmed_is_lost_and_the_printed_retry_stores_nothing_twice(user, study, wire, monkeypatch, seed):
    dice, calls = random.Random(seed), user.folder / "calls"
    study.agent(f"echo >> {calls}; (pwd; seq 20000) >&2")
    monkeypatch.setattr(traces, "_batches", lambda uploads, _: ([each] for each in uploads))  # More moments to die in.
    with running_service(user.folder / "service") as service:
        token = service.account().token
        user.env["SSL_CERT_FILE"] = str(service.ca_file)
        keep_login(user, service.origin, token)
        arguments, confirmed, kills = run_arguments(study, repetitions=5), set(), 0
        for write in (*WRITES, None):
            killer = arm(wire, service, write, dice)
            done = user.run(*arguments)
            if write:
                killer.join()
                service.start()
                kills += 1
            if not done.returncode:
                break
            details = last_error(done.stderr)["details"]
            arguments, cloud = details["retry"]["args"], details["cloud"]
            confirmed |= saved_in(cloud)
            if cloud["status"] == "saved":
                assert user.json("experiment", "get", cloud["experimentId"])["result"] == study.result()
                assert confirmed <= set(held(user, cloud))

        cloud = json.loads(done.stdout)["cloud"]
        assert kills == len(WRITES) and confirmed and cloud["traces"]["status"] == "complete"
        assert sorted(held(user, cloud)) == sorted(saved_in(cloud)) and len(calls.read_text()) == 10
        assert [each["status"] for each in user.json("experiment", "list")["items"]] == ["completed"]
        assert user.json("experiment", "get", cloud["experimentId"])["result"] == study.result()


def arm(wire, service, write, dice):
    """Kill the service a seeded few milliseconds into such a write, and before the next request in any case."""
    killer = threading.Timer(dice.uniform(0, 0.02), service.kill)
    passed = iter(range(dice.randint(1, 3) if write == "/traces" else 0))

    def before(line):
        if killer.ident:
            killer.join()
        elif write and line.endswith(write) and not line.startswith("GET") and next(passed, None) is None:
            killer.start()

    wire.before = before
    return killer


def saved_in(cloud):
    return {file["sha256"] for file in (cloud.get("traces") or {}).get("files", ()) if file["status"] == "saved"}


def held(user, cloud):
    return [each["sha256"] for each in user.json("api", "GET", f"/experiments/{cloud['experimentId']}/traces")["items"]]
