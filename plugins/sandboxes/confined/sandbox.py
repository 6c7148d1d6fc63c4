"""An agent in its own namespaces, where it sees its workspace, its installation and the system's programs."""

import contextlib
import functools
import os
import select
import shutil
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import attrs

from evx.core.codec import WRITTEN
from evx.core.errors import EvxError
from evx.core.launch import Observation, Stage
from evx.core.plan import Arm
from evx.core.process import Command, Exit, Runner
from evx.core.protocols import Session
from evx.core.trace import Event
from evx.core.trial import Ending
from evx.plugins.sandboxes.confined.view import View, files_named, installation
from evx.plugins.sandboxes.links import disarm
from evx.plugins.sandboxes.network import Host, Network, check_provider

_INIT = Path(__file__).resolve().with_name("init.py")
_PYTHON = os.path.realpath(sys.executable)
_OPT_OUT = 'To run the agent on the host, unconfined, declare "execution": {"kind": "local"}.'


@attrs.frozen(kw_only=True)
class Options:
    hosts: tuple[Host, ...] = ()
    paths: tuple[str, ...] = ()


class ConfinedSession:
    def __init__(self, stage: Stage, network: Network) -> None:
        self.stage, self.network = stage, network
        self.setting = attrs.evolve(network.setting(stage.setting()), read_only=not stage.writable)
        self.view = View((), (), ())
        self.notices: tuple[Event, ...] = ()

    def run(self, command: Command, timeout: float) -> Exit:
        stage, folder = self.stage, self.stage.folder
        declared = [*stage.arm.sandbox_options.get("paths", ()), *stage.provision.paths]
        self.view = _view(
            programs=(command.argv[0], *(server.argv[0] for server in self.setting.mcp if server.argv)),
            paths=(*files_named(self.setting.argv), *(_full(path, stage.plan.root) for path in declared)),
            hidden=(Path(stage.plan.root), stage.store.folder.parent, folder.parent, Path.home()),
            search_path=command.env.get("PATH", os.defpath),
        )
        mounts = self.view.arguments()
        for name in ("workspace", "home", "tmp"):
            kind = "--ro-bind" if name == "workspace" and self.setting.read_only else "--bind"
            mounts += [kind, f"{folder}/{name}", f"{folder}/{name}"]
        return confine(stage.runner, command, timeout, mounts, self.watcher(), self.network.ports, self.network.serve)

    def watcher(self) -> Sequence[str]:
        """A program to run the sandbox under."""
        return ()

    def finish(self) -> None:
        """After the last process and connection have ended."""
        self.notices = disarm(self.stage.folder / "workspace", self.view.shows)

    def observation(self) -> Observation:
        seen = self.network.observation()
        return attrs.evolve(seen, events=(*seen.events, *self.notices))


class ConfinedSandbox:
    uses_host_programs = True
    serves_pages = True
    session = ConfinedSession
    tools: tuple[tuple[str, str], ...] = (("bwrap", "bubblewrap"),)  # Each program, and the package that has it.

    def validate(self, arm: Arm) -> None:
        WRITTEN.typed(arm.sandbox_options, Options)

    def check(self, arm: Arm, root: str) -> str:
        if sys.platform != "linux":
            fix = f'Use a container: "execution": {{"kind": "docker", "image": "..."}}. {_OPT_OUT}'
            raise EvxError("sandbox_unavailable", f"The sandbox {arm.sandbox} needs Linux.", fix=fix)
        for tool, package in self.tools:
            if not shutil.which(tool):
                message = f"The sandbox {arm.sandbox} needs {tool}, which is not on PATH."
                raise EvxError("sandbox_unavailable", message, fix=f"Install it: apt-get install {package}. {_OPT_OUT}")
        for path in arm.sandbox_options.get("paths", ()):
            if not _full(path, root).exists():
                raise EvxError("path_missing", f'The sandbox is to show "{path}", which does not exist.')
        check_provider(arm)
        with tempfile.TemporaryDirectory(prefix="evx-probe-") as folder:
            runner = Runner(folder=Path(folder))
            self._try_out(arm, runner)
            versions = [
                runner.run(Command(argv=(tool, "--version"), cwd="/", env=os.environ), 60) for tool, _ in self.tools
            ]
        return ", ".join(next(exit.stdout.lines(), "").strip().replace(" -- version", "") for exit in versions)

    @contextlib.contextmanager
    def open(self, stage: Stage) -> Iterator[Session]:
        with Network(stage) as network:
            session = self.session(stage, network)
            yield session
        session.finish()

    def clear(self, arm: Arm, run_id: str) -> None:
        """Its mounts and ports end with its processes, which the kernel clears."""

    def probe_watcher(self, folder: Path) -> Sequence[str]:
        return ()

    def _try_out(self, arm: Arm, runner: Runner) -> None:
        command = Command(argv=(_PYTHON, "-I", "-S", "-c", ""), cwd="/")
        mounts = _view((), (), (), "").arguments()
        exit = confine(runner, command, 60, mounts, self.probe_watcher(runner.folder), (), lambda *_: None)
        if exit.ending is not Ending.FINISHED:
            fix = (
                "Allow user namespaces and ptrace: check the sysctls user.max_user_namespaces and "
                "kernel.apparmor_restrict_unprivileged_userns, and any container that evx itself runs in."
            )
            message = f"The sandbox {arm.sandbox} does not work here. A test command {exit.explained()}"
            raise EvxError("sandbox_unavailable", message, fix=f"{fix} {_OPT_OUT}")


def confine(
    runner: Runner,
    command: Command,
    timeout: float,
    mounts: list[str],
    watcher: Sequence[str],
    ports: Sequence[int],
    serve: Callable[[int, socket.socket], None],
) -> Exit:
    argv = [*watcher, shutil.which("bwrap") or "bwrap", "--unshare-all", "--unshare-user", "--as-pid-1"]
    argv += ["--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    argv += ["--cap-add", "CAP_NET_BIND_SERVICE"] if any(port < 1024 for port in ports) else []
    # Root needs no capability to write the kernel's settings.
    argv += ["--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys", "--dev", "/dev", "--tmpfs", "/tmp", *mounts]
    argv += ["--chdir", command.cwd, _PYTHON, "-I", "-S", str(_INIT), ",".join(map(str, ports)), *command.argv]
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    reported: list[int] = []
    attendant = threading.Thread(target=_attend, args=(ours, serve, reported), daemon=True)
    with ours:
        attendant.start()
        with theirs:
            exit = runner.run(attrs.evolve(command, argv=tuple(argv), channel=theirs.fileno()), timeout)
        ours.shutdown(socket.SHUT_RD)
        attendant.join()
    if exit.ending not in (Ending.FINISHED, Ending.CRASHED):
        return exit
    code, problem = (reported[0], None) if reported else (None, f"its sandbox {exit.explained() or 'ended early'}")
    ending, reason = runner.ending(None, code, problem, timeout)
    return attrs.evolve(exit, ending=ending, reason=reason, code=code)


def _attend(channel: socket.socket, serve: Callable[[int, socket.socket], None], reported: list[int]) -> None:
    """Accept connections on the ports that `init.py` passes out, until it reports an exit code or is gone."""
    listeners: dict[int, socket.socket] = {}
    poll = select.poll()
    poll.register(channel, select.POLLIN)
    with contextlib.ExitStack() as stack:
        while True:
            for descriptor, _ in poll.poll():
                if listener := listeners.get(descriptor):
                    with contextlib.suppress(OSError):
                        serve(listener.getsockname()[1], listener.accept()[0])
                    continue
                message, passed, _, _ = socket.recv_fds(channel, 16, 1)
                if not passed:
                    reported += [int(message)] if message else []
                    return
                listeners[passed[0]] = stack.enter_context(socket.socket(fileno=passed[0]))
                listeners[passed[0]].setblocking(False)
                poll.register(passed[0], select.POLLIN)


@functools.lru_cache(64)
def _view(programs: tuple[str, ...], paths: tuple[Path, ...], hidden: tuple[Path, ...], search_path: str) -> View:
    installed = [path for program in (_PYTHON, *programs) for path in installation(program, search_path)]
    return View.of([*installed, _INIT, *paths], hidden)


def _full(path: str, root: str) -> Path:
    return Path(root, os.path.expanduser(path.replace("{root}", root)))
