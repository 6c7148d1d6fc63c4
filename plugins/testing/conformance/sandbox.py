"""What every sandbox must do, as a pytest class. The agents here are shell scripts, and need `sh` and `wget`.

class TestMine(SandboxConformance):
    name = "mine"
    options = {"image": "busybox"}
"""

import contextlib
import http.server
import json
import os
import secrets
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import pytest

from evx.core import registry
from evx.core.errors import EvxError
from evx.core.launch import Provider, Provision, Stage
from evx.core.plan import Arm, Limits, Plan, Slot, Task
from evx.core.process import Command, Exit, Runner, Stop
from evx.core.protocols import Sandbox, Session
from evx.core.scratch import trial_folder
from evx.core.store import Store
from evx.core.trial import Ending

_PATIENCE = 120
_OUTPUT_BYTES = 1 << 20
_KEY = "sk-conformance-not-a-real-key"
_STRAY = "setsid sh -c 'while :; do echo >>beat; sleep 0.02; done' & until [ -s beat ]; do sleep 0.02; done"
_STILL = "before=$(wc -c <beat); sleep 0.3; [ $before = $(wc -c <beat) ]"


class Bench:
    """A project, a record and one trial's folder, laid out as in a run."""

    def __init__(self, folder: Path, kind: str, options: Mapping[str, Any], run_id: str) -> None:
        self.sandbox: Sandbox = registry.get("sandbox", kind)
        self.run_id, self.stop = run_id, Stop()
        self.root, self.record, self.scratch = folder / "project", folder / "record", folder / "scratch"
        self.folder = self.scratch / "trial"
        self.workspace = self.folder / "workspace"
        for each in (self.root, self.record / "evidence", self.workspace, self.folder / "home", self.folder / "tmp"):
            each.mkdir(parents=True, exist_ok=True)
        argv = ("sh", "{root}/agent.sh")
        self.arm = Arm(id="arm", harness="command", argv=argv, sandbox=kind, sandbox_options=dict(options))
        (self.root / "agent.sh").write_text("echo from the project\n")

    def open(self, **changes: Any) -> contextlib.AbstractContextManager[Session]:
        return self.sandbox.open(self.stage(**changes))

    def stage(self, **changes: Any) -> Stage:
        """`changes` are fields of the Stage."""
        task, slot = Task(id="task", prompt="", checks=()), Slot(id="1", task="task", arm="arm", repeat=1)
        parts: dict[str, Any] = {"tasks": (task,), "arms": (self.arm,), "slots": (slot,)}
        plan = Plan(name="conformance", job="", root=str(self.root), seed=0, limits=Limits(), **parts)
        store = Store(self.record)
        stage = Stage(
            run_id=self.run_id,
            plan=plan,
            slot=slot,
            attempt=1,
            task=task,
            arm=self.arm,
            provider=Provider(),
            provision=Provision(prompt=""),
            folder=self.folder,
            store=store,
            runner=Runner(folder=self.folder, stop=self.stop, output_bytes=_OUTPUT_BYTES),
            keep=store.keep,
        )
        return attrs.evolve(stage, **changes)

    def run(self, script: str, **changes: Any) -> Exit:
        with self.open(**changes) as session:
            return shell(session, script)


def shell(session: Session, script: str, timeout: float = _PATIENCE, **changes: Any) -> Exit:
    """`changes` are fields of the Command."""
    command = Command(argv=("sh", "-c", script), cwd=session.setting.workspace, env=session.setting.env)
    return session.run(attrs.evolve(command, **changes), timeout)


def said(exit: Exit) -> str:
    assert exit.ending is Ending.FINISHED, exit.explained()
    return exit.stdout.read().decode()


@contextlib.contextmanager
def serving(content: bytes) -> Iterator[int]:
    """The port of a loopback server that answers a GET with the content, and a POST with its own body."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or content
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, format: str, *args: Any) -> None:
            """Stay quiet."""

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server.server_port
        server.shutdown()


class SandboxConformance:
    name: str
    options: Mapping[str, Any] = {}
    isolates = True  # When False, the agent must find all that it otherwise must not.
    reaches_this_machine = True  # Whether declared loopback hosts work.

    def leftovers(self, run_id: str) -> Sequence[object] | None:
        """The run's containers, machines, networks and volumes. None for a sandbox that makes no such thing."""
        return None

    def destroy(self, run_id: str) -> None:
        """End the run's sandbox from outside, as a crash of its host would. Needed along with `leftovers`."""
        raise NotImplementedError

    @pytest.fixture
    def bench(self, tmp_path: Path) -> Iterator[Bench]:
        bench = Bench(tmp_path.resolve(), self.name, self.options, secrets.token_hex(6))
        yield bench
        assert not self.leftovers(bench.run_id)

    def test_options_are_checked_before_any_spend(self, bench: Bench) -> None:
        bench.sandbox.validate(bench.arm)
        assert isinstance(bench.sandbox.check(bench.arm, str(bench.root)), str)
        with pytest.raises(ValueError, match=r"^misspelt"):
            bench.sandbox.validate(attrs.evolve(bench.arm, sandbox_options={**self.options, "misspelt": 1}))

    def test_the_command_gets_exactly_what_it_was_given(self, bench: Bench, monkeypatch: pytest.MonkeyPatch) -> None:
        monkeypatch.setenv("UNDECLARED", "leaked")
        odd, prompt = 'it\'s "$HOME" `id` \\ *\né', "línea\r\n" * 40_000
        script = 'printf "%s|" "$1" "$ODD" "$UNDECLARED" "$(pwd)" "$(cat ~/a/b)"; sh "$2"; cat; echo warning >&2'
        with bench.open() as session:
            setting = session.setting
            setting.write_file("a/b", "in the home")
            argv = ("sh", "-c", script, "sh", odd, setting.argv[1])
            exit = shell(session, "", argv=argv, env={**setting.env, "ODD": odd}, stdin=prompt.encode())
        assert said(exit) == f"{odd}|{odd}||{setting.workspace}|in the home|from the project\n{prompt}"
        assert (exit.code, exit.stderr.read()) == (0, b"warning\n")

    def test_the_work_comes_back_as_the_users_own(self, bench: Bench) -> None:
        workspace, content, odd = bench.workspace, bytes(range(256)) * 4096, "é " + "n" * 150
        for name in ("given.bin", "doomed"):
            (workspace / name).write_bytes(content)
            (workspace / name).chmod(0o600)
        script = f"""set -e; rm doomed; mkdir -p a/empty; cp given.bin 'a/{odd}'; echo more >>given.bin
            echo x >tool; chmod 755 tool; ln tool twin; ln -s tool link; mkfifo pipe"""
        said(bench.run(script))
        assert (workspace / "a" / odd).read_bytes() == content
        assert (workspace / "given.bin").read_bytes() == content + b"more\n"
        assert (workspace / "a/empty").is_dir() and not (workspace / "doomed").exists()
        assert [(workspace / name).stat().st_mode & 0o777 for name in ("tool", "given.bin")] == [0o755, 0o600]
        assert (workspace / "twin").read_text() == "x\n" and os.readlink(workspace / "link") == "tool"
        assert {path.lstat().st_uid for path in (workspace, *workspace.rglob("*"))} == {os.getuid()}

    def test_an_exit_status_is_the_agents_own_but_a_missing_program_is_not(self, bench: Bench) -> None:
        with bench.open() as session:
            exits = {code: shell(session, f"exit {code}") for code in (125, 126, 127, 137)}
            assert shell(session, "kill -9 $$").ending is Ending.CRASHED
            assert shell(session, "trap '' TERM; kill 0").ending is Ending.FINISHED
            assert shell(session, "", argv=("no-such-agent",)).ending is Ending.OUTAGE
        for code, exit in exits.items():
            assert (exit.ending, exit.code) == (Ending.CRASHED, code)

    def test_nothing_outlives_a_command(self, bench: Bench) -> None:
        with bench.open() as session:
            said(shell(session, _STRAY))
            assert shell(session, _STILL).code == 0

    def test_a_timeout_keeps_the_output_and_the_work(self, bench: Bench) -> None:
        with bench.open() as session:
            exit = shell(session, f"echo begun; trap '' TERM; {_STRAY}; sleep 600", timeout=2)
            assert shell(session, _STILL).code == 0
        assert (exit.ending, exit.stdout.read()) == (Ending.TIMED_OUT, b"begun\n")
        assert (bench.workspace / "beat").exists()

    def test_a_flood_is_cut_off_but_noise_does_not_count(self, bench: Bench) -> None:
        with bench.open() as session:
            noisy = shell(session, f"yes noise {'x' * 93} | head -n 20000; echo kept", noise=b"noise")
            flood = shell(session, "yes")
        assert said(noisy) == "kept\n"
        assert (flood.ending, flood.stdout.size) == (Ending.FLOODED, _OUTPUT_BYTES)

    def test_a_cancellation_ends_the_command(self, bench: Bench) -> None:
        with bench.open() as session:
            threading.Timer(1, bench.stop.request).start()
            assert shell(session, "sleep 600").ending is Ending.INTERRUPTED

    def test_the_agent_finds_nothing_of_the_host(self, bench: Bench, monkeypatch: pytest.MonkeyPatch) -> None:
        monkeypatch.setenv("HOME", str(bench.root.with_name("home")))
        with trial_folder(bench.scratch) as other, serving(b"server\n") as port:
            files = [bench.root / "verifier", bench.root / "candidate/variant", bench.record / "record"]
            files += [other / "trial", Path.home() / "home"]
            for file in files:
                file.parent.mkdir(exist_ok=True)
                file.write_text(f"{file.name}\n")
            places = " ".join(f"'{file}'" for file in files)
            found = said(bench.run(f"cat {places}; wget -qO- http://127.0.0.1:{port}/; echo done")).split()
        assert found == (["done"] if self.isolates else [*(file.name for file in files), "server", "done"])

    def test_the_key_stays_outside(self, bench: Bench) -> None:
        provider = Provider(url="https://model.invalid", key=_KEY, key_env="MODEL_KEY")
        with bench.open(provider=provider, provision=Provision(prompt="", env={"MODEL_KEY": _KEY})) as session:
            found = said(shell(session, "env")) + str(session.setting.provider.key)
        assert (_KEY in found) is not self.isolates

    def test_a_declared_host_is_reached(self, bench: Bench) -> None:
        if not self.reaches_this_machine:
            pytest.skip("The sandbox is on another machine.")
        content = secrets.token_bytes(3 << 20)
        with serving(content) as port:
            script = f"for n in 1 2 3; do wget -qO got$n http://127.0.0.1:{port}/ & done; wait"
            said(bench.run(script, provision=Provision(prompt="", hosts=(f"127.0.0.1:{port}",))))
        assert all((bench.workspace / f"got{n}").read_bytes() == content for n in (1, 2, 3))

    def test_links_lead_nowhere_outside(self, bench: Bench) -> None:
        key = bench.root / "key"
        key.write_text("42")
        said(bench.run(f"ln -s '{key}' absolute; ln -s ../../../project relative"))
        assert key.read_text() == "42"
        for path in ("absolute", "relative/key"):
            assert (bench.workspace / path).exists() is not self.isolates

    def test_a_link_in_place_of_the_workspace_harms_nothing(self, bench: Bench) -> None:
        bench.run(f"cd ..; rm -rf workspace && ln -s '{bench.root}' workspace")
        assert [path.name for path in bench.root.iterdir()] == ["agent.sh"]
        assert not (self.isolates and (bench.workspace / "agent.sh").exists())

    def test_a_sandbox_that_dies_is_an_outage(self, bench: Bench) -> None:
        if self.leftovers(bench.run_id) is None:
            pytest.skip("The sandbox has no life apart from its processes.")
        ending = Ending.OUTAGE  # The kernel takes an error for one too.
        killer = threading.Timer(1, self.destroy, [bench.run_id])
        with contextlib.suppress(EvxError), bench.open() as session:
            killer.start()
            ending = shell(session, "sleep 600").ending
        killer.join()  # Raises if the sandbox never opened.
        assert ending is Ending.OUTAGE

    def test_clear_removes_what_a_killed_run_left(self, bench: Bench) -> None:
        if self.leftovers(bench.run_id) is None:
            pytest.skip("The sandbox has no life apart from its processes.")
        order = json.dumps([str(bench.root.parent), self.name, dict(self.options), bench.run_id])
        with subprocess.Popen([sys.executable, "-m", __name__, order], stdout=subprocess.PIPE) as run:
            assert run.stdout and run.stdout.readline() == b"open\n"
            run.kill()
        bench.sandbox.clear(bench.arm, "another-run")
        assert self.leftovers(bench.run_id)
        bench.sandbox.clear(bench.arm, bench.run_id)
        assert not self.leftovers(bench.run_id)


if __name__ == "__main__":  # The run that is killed.
    place, *rest = json.loads(sys.argv[1])
    with Bench(Path(place), *rest).open():
        print("open", flush=True)
        time.sleep(_PATIENCE)
