"""`t.sandbox`: the workspace's files, and commands in the sandbox."""

import contextlib
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import attrs

from evx.core import registry, trees
from evx.core.errors import describe, out_of_space
from evx.core.launch import Provider, Stage
from evx.core.plan import rooted
from evx.core.process import Command, Exit
from evx.core.store import sha256_of
from evx.core.trial import Ending
from evx.plugins.suites import reads
from evx.plugins.suites.assertions import Unavailable

MAX_FILE_BYTES = 64 << 20


class SandboxDown(Unavailable):
    """The sandbox itself failed, so a group cannot go on in it."""


class Missing(FileNotFoundError):
    """The agent left no such file. An eval that does not catch this has failed."""


@attrs.frozen(kw_only=True)
class Result:
    exit_code: int | None  # None when it was ended early, as by its timeout.
    stdout: str
    stderr: str

    @property
    def ok(self) -> bool:
        return self.exit_code == 0

    def __bool__(self) -> bool:
        return self.ok


class Box:
    """`using` is entered around all that touches the sandbox, and gives the seconds that are left."""

    def __init__(self, stage: Stage, home: Path, using: Callable[[], contextlib.AbstractContextManager[float]]) -> None:
        self._stage, self._home, self._using = stage, home, using
        self._workspace = stage.folder / "workspace"
        self._before: dict[str, str] | None = None
        self._own: dict[str, str] = {}  # What the eval has written since the agent began.
        self._touched = self._begun = False

    @property
    def path(self) -> Path:
        """The workspace, on this machine. Between commands, it is the same as in the sandbox."""
        self._touched = True
        return self._workspace

    def run(
        self,
        command: str | Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        stdin: str = "",
        timeout: float = 600,
    ) -> Result:
        """Text is a shell script. It starts in the workspace, and nothing that it starts outlives it."""
        argv = ("sh", "-c", command) if isinstance(command, str) else tuple(map(os.fspath, command))
        argv = rooted(argv, self._stage.plan.root)
        files = [each for word in argv for each in re.findall(r"/[^\s'\";|&<>]+", word) if os.path.isfile(each)]
        files = [each for each in files if each.startswith(f"{self._stage.plan.root}/")]
        for each in files:
            open(each, "rb").close()  # So that the attempt depends on it.
        self._touched = True
        with self._using() as left, reads.paused():
            exit = self._ran(argv, files, env or {}, stdin, min(left, timeout))
        if exit.ending is Ending.OUTAGE:
            raise (SandboxDown if "its sandbox f" in exit.reason else Unavailable)(f"the command {exit.reason}")
        if exit.ending is Ending.INTERRUPTED or (exit.ending is Ending.TIMED_OUT and left < timeout):
            raise Unavailable("the attempt's time ran out during a command")
        out, err = ("".join(stream.lines()) for stream in (exit.stdout, exit.stderr))
        return Result(
            exit_code=exit.code if exit.ending in (Ending.FINISHED, Ending.CRASHED) else None, stdout=out, stderr=err
        )

    def exists(self, path: str) -> bool:
        with self._using():
            return os.path.lexists(self._inside(path, follow=False))

    def read(self, path: str) -> str:
        with self._using():
            file = self._inside(path)
            if not file.is_file():
                raise Missing(f"the workspace has no file {path}")
            if file.stat().st_size > MAX_FILE_BYTES:
                raise Unavailable(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MiB")
            return file.read_bytes().decode(errors="replace")

    def write(self, path: str, content: str | bytes) -> None:
        with self._replacing(path) as file:
            file.write_bytes(content.encode() if isinstance(content, str) else content)

    def copy(self, source: str | os.PathLike[str], path: str | None = None) -> None:
        """Bring in a file or folder from beside the eval, such as tests that the agent was not to see."""
        found = self._home / source
        path = path or found.name
        if not found.is_dir():
            with self._replacing(path) as file:
                shutil.copy(found, file)
        for name in sorted(os.listdir(found)) if found.is_dir() else ():
            if name != "__pycache__":
                self.copy(found / name, f"{path}/{name}")

    def changes(self) -> dict[str, str]:
        """Each file that is `added`, `changed` or `removed` since the first turn began, unless the eval wrote it."""
        with self._using():
            if not self._begun:
                raise Unavailable("nothing has been sent to the agent")
            before, now = (self._laid_out() if self._before is None else self._before) | self._own, self._contents()
        found = {path: "added" if path not in before else "changed" for path in now if before.get(path) != now[path]}
        return dict(sorted((found | dict.fromkeys(before.keys() - now.keys(), "removed")).items()))

    def begin(self, touched: bool) -> None:
        """The agent is about to start. An untouched workspace is known from its frozen files."""
        if not self._begun and (touched or self._touched):
            self._before = self._contents()
        self._begun = True

    def _ran(self, argv: tuple[str, ...], files: list[str], env: Mapping[str, str], stdin: str, seconds: float) -> Exit:
        """A command gets no key, no gateway and no MCP server."""
        stage, sandbox = self._stage, registry.get("sandbox", self._stage.arm.sandbox)
        paths = [*stage.provision.paths, *files]
        if sandbox.uses_host_programs and stage.arm.sandbox != "local":
            from evx.plugins.sandboxes.confined.view import installation

            search = stage.provision.env.get("PATH") or os.environ.get("PATH", os.defpath)
            names = set(re.findall(r"(?<![\w./-])[A-Za-z][\w.-]*", " ".join(argv)[:10_000]))
            paths += [str(path) for name in sorted(names) for path in installation(name, search)]
        provision = attrs.evolve(stage.provision, mcp=(), paths=tuple(paths))
        stage = attrs.evolve(stage, provider=Provider(), provision=provision, writable=True, keep=stage.store.keep)
        try:
            with sandbox.open(stage) as session:
                setting = session.setting
                command = Command(argv=argv, cwd=setting.workspace, env={**setting.env, **env}, stdin=stdin.encode())
                exit: Exit = session.run(command, seconds)
        except Exception as error:
            if out_of_space(error):
                raise
            raise SandboxDown(f"the sandbox failed: {describe(error)}") from None
        return exit

    def _inside(self, path: str, *, follow: bool = True) -> Path:
        spelt = Path(os.path.normpath(self._workspace / path))
        if not spelt.is_relative_to(self._workspace):
            raise ValueError(f"{path} is not inside the workspace. Use t.sandbox.run() for other places.")
        real = spelt.resolve() if follow else spelt.parent.resolve() / spelt.name
        if not real.is_relative_to(self._workspace):
            raise Missing(f"{path} leads out of the workspace")
        return real

    @contextlib.contextmanager
    def _replacing(self, path: str) -> Iterator[Path]:
        with self._using():
            file = self._inside(path, follow=False)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.unlink(missing_ok=True)  # It may be a link that the agent left.
            yield file
            self._touched = True
            if self._begun:
                self._own[str(file.relative_to(self._workspace))] = sha256_of(file)

    def _laid_out(self) -> dict[str, str]:
        layers = filter(None, (self._stage.task.files, self._stage.arm.overlay))
        entries = (entry for layer in layers for entry in trees.load(layer, self._stage.store).entries)
        return {entry.path: entry.content for entry in entries if entry.kind != "folder"}

    def _contents(self) -> dict[str, str]:
        found = ((path, self._workspace / path) for path, _ in trees.walk(self._workspace))
        return {
            path: os.readlink(at) if at.is_symlink() else sha256_of(at)
            for path, at in found
            if at.is_symlink() or at.is_file()
        }
