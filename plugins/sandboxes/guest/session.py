"""One trial in a guest. Its files have the same paths there as on the host, and nothing of the host is mounted."""

import tarfile
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import attrs

from evx.core.errors import EvxError, describe, out_of_space
from evx.core.launch import Observation, Setting, Stage
from evx.core.process import Command, Exit
from evx.core.scratch import remove, trial_folder
from evx.core.trace import Event
from evx.core.trial import Ending
from evx.plugins.sandboxes.confined.view import files_named
from evx.plugins.sandboxes.guest import archive, scripts
from evx.plugins.sandboxes.guest.machine import Machine, ask
from evx.plugins.sandboxes.guest.watch import watch
from evx.plugins.sandboxes.links import disarm

# An image has its own. A copy of the host's would break it.
_SYSTEM = ("/usr/", "/bin/", "/sbin/", "/lib/", "/lib64/", "/etc/", "/proc/", "/sys/", "/dev/")


class GuestSession:
    def __init__(
        self, stage: Stage, machine: Machine, setting: Setting, seen: Callable[[], Observation] = Observation
    ) -> None:
        self._stage, self._machine, self._seen = stage, machine, seen
        self._notices: tuple[Event, ...] = ()
        self._write_on_host = setting.write_file
        self._given = [Path(path) for path in stage.provision.paths if _users_own(Path(path), stage)]
        self._written: set[str] | None = None  # Files of the home since the last command. None before the first.
        self.setting = attrs.evolve(
            setting,
            env={**setting.env, "LANG": setting.env["LANG"] if "LANG" in stage.arm.env else "C.UTF-8"},
            write_file=self._write_file,
            confined=True,
            read_only=not stage.writable,
        )
        user, group, *processes = map(int, ask(machine, scripts.IDENTITY).split())
        self._owner, self._spared = (user, group), " ".join(map(str, processes))

    def run(self, command: Command, timeout: float) -> Exit:
        runner = self._stage.runner
        self._send(command)
        exit = watch(self._machine, scripts.start(self._stage.folder), runner, command, timeout)
        early = exit.ending if exit.ending in (Ending.TIMED_OUT, Ending.FLOODED, Ending.INTERRUPTED) else None
        code, problem = None, None
        try:
            status = self._fetch(workspace=self._stage.writable and early is not Ending.INTERRUPTED)
        except (EvxError, OSError, OverflowError, ValueError, tarfile.TarError) as error:
            if out_of_space(error):
                raise
            problem = f"its sandbox failed: {describe(error)}"
        else:
            if status == scripts.UNSTARTABLE:
                problem = f"{command.argv[0]} is not a program that can be run in its sandbox"
            elif exit.ending is Ending.FINISHED and status.isdecimal():
                code = int(status)
            elif not early:
                problem = f"its sandbox {exit.explained() or 'lost the exit status'}"
        ending, reason = runner.ending(early, code, problem, timeout)
        return attrs.evolve(exit, ending=ending, reason=reason, code=code)

    def observation(self) -> Observation:
        seen = self._seen()
        return attrs.evolve(seen, events=(*seen.events, *self._notices))

    def _write_file(self, path: str, text: str) -> None:
        self._write_on_host(path, text)
        if self._written is not None:
            self._written.add(path)

    def _send(self, command: Command) -> None:
        folder, env = self._stage.folder, dict(command.env)
        # Of the host's PATH, only what is copied in means anything here.
        entries = env.pop("PATH", "").split(":")
        search_path = [each for each in entries if any(map(Path(each).is_relative_to, (folder, *self._given)))]
        script = scripts.launch(attrs.evolve(command, env=env), folder, search_path, self._spared)
        with trial_folder(folder) as outbox, tempfile.TemporaryFile(dir=folder) as file:
            (outbox / "launch").write_bytes(script.encode(errors="surrogateescape"))
            (outbox / "stdin").write_bytes(command.stdin)
            items = [(outbox, folder, self._owner), *((path, path, owner) for path, owner in self._unsent())]
            archive.pack(file, items)
            self._machine.call(scripts.unpack(target for _, target, _ in items), root=True, stdin=file)
        self._written = set()

    def _unsent(self) -> Iterator[tuple[Path, archive.Owner]]:
        stage, folder = self._stage, self._stage.folder
        if self._written is not None:
            yield from ((folder / "home" / path, self._owner) for path in self._written)
            return
        yield folder / "workspace", self._owner if stage.writable else None
        yield from ((folder / name, self._owner) for name in ("home", "tmp"))
        program, arguments = self.setting.argv[:1], self.setting.argv[1:]
        named = [path for path in files_named(program) if path.is_relative_to(stage.plan.root)]
        named += [path for path in files_named(arguments) if _users_own(path, stage)]
        yield from ((path, None) for path in dict.fromkeys((*named, *self._given)))

    def _fetch(self, *, workspace: bool) -> str:
        """End every process of the command, bring the workspace back, and return the command's status."""
        folder = self._stage.folder
        with trial_folder(folder) as inbox, tempfile.TemporaryFile(dir=folder) as file:
            script = scripts.collect(folder, self._spared, workspace=workspace)
            self._machine.call(script, root=True, stdout=file)
            status = archive.unpack(file, inbox)
            if workspace:
                if (inbox / "workspace").is_symlink() or not (inbox / "workspace").is_dir():
                    raise EvxError("archive_invalid", "the workspace did not come back")
                remove(folder / "workspace")
                (inbox / "workspace").rename(folder / "workspace")
                self._notices = disarm(folder / "workspace")
        return status


def _users_own(path: Path, stage: Stage) -> bool:
    """`/usr/bin/python3` means the image's."""
    return path.is_relative_to(stage.plan.root) or not f"{path}/".startswith(_SYSTEM)
