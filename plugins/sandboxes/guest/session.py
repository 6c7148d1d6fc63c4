"""One trial in a guest. Its files have the same paths there as on the host, and nothing of the host is mounted."""

import contextlib
import stat
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import attrs

from evx.core import trees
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


class _Contents:
    """What a guest has of the host's files, so that a later command sends only what has changed."""

    def __init__(self, machine: Machine) -> None:
        user, group, *processes = map(int, ask(machine, scripts.IDENTITY).split())
        self.owner, self.spared = (user, group), " ".join(map(str, processes))
        self.workspace_of: object = None
        self.given: set[Path] = set()
        self._stamps: dict[Path, dict[str, trees.Stamp]] = {}

    def forget(self, folder: Path) -> None:
        self._stamps.pop(folder, None)

    def sync(self, folder: Path) -> tuple[list[Path], list[Path]]:
        """What to remove from the guest and what to send, after which it has the folder as it is now."""
        before = self._stamps.get(folder)
        now = {path: () if stat.S_ISDIR(info.st_mode) else trees.stamp(info) for path, info in trees.walk(folder)}
        self._stamps[folder] = now
        if before is None:
            return [folder], [folder]
        changed = {path for path in {*before, *now} if before.get(path) != now.get(path)}
        topmost = sorted(path for path in changed if path.rpartition("/")[0] not in changed)
        return [folder / path for path in topmost], [folder / path for path in topmost if path in now]


class GuestSession:
    def __init__(
        self, stage: Stage, machine: Machine, setting: Setting, seen: Callable[[], Observation] = Observation
    ) -> None:
        self._stage, self._machine, self._seen = stage, machine, seen
        self._notices: tuple[Event, ...] = ()
        self._given = [Path(path) for path in stage.provision.paths if _users_own(Path(path), stage)]
        self.setting = attrs.evolve(
            setting,
            env={**setting.env, "LANG": setting.env["LANG"] if "LANG" in stage.arm.env else "C.UTF-8"},
            confined=True,
            read_only=not stage.writable,
        )
        with stage.holding("contents", lambda: contextlib.nullcontext(_Contents(machine))) as self._has:
            if self._has.workspace_of != (holder := (stage.slot.id, stage.attempt, stage.writable)):
                self._has.workspace_of = holder
                self._has.forget(stage.folder / "workspace")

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

    def _send(self, command: Command) -> None:
        folder, env = self._stage.folder, dict(command.env)
        # Of the host's PATH, only what is copied in means anything here.
        entries = env.pop("PATH", "").split(":")
        search_path = [each for each in entries if any(map(Path(each).is_relative_to, (folder, *self._given)))]
        script = scripts.launch(attrs.evolve(command, env=env), folder, search_path, self._has.spared)
        with trial_folder(folder) as outbox, tempfile.TemporaryFile(dir=folder) as file:
            (outbox / "launch").write_bytes(script.encode(errors="surrogateescape"))
            (outbox / "stdin").write_bytes(command.stdin)
            items, stale = [(outbox, folder, self._has.owner), *self._programs()], list[Path]()
            for name in ("workspace", "home", "tmp"):
                removed, sent = self._has.sync(folder / name)
                owner = self._has.owner if self._stage.writable or name != "workspace" else None
                items += [(path, path, owner) for path in sent]
                stale += removed
            archive.pack(file, items)
            self._machine.call(scripts.unpack((target for _, target, _ in items), stale), root=True, stdin=file)

    def _programs(self) -> Iterator[tuple[Path, Path, archive.Owner]]:
        stage = self._stage
        program, arguments = self.setting.argv[:1], self.setting.argv[1:]
        named = [path for path in files_named(program) if path.is_relative_to(stage.plan.root)]
        named += [path for path in files_named(arguments) if _users_own(path, stage)]
        for path in (*named, *self._given):
            if path not in self._has.given:
                self._has.given.add(path)
                yield path.resolve(), path, None

    def _fetch(self, *, workspace: bool) -> str:
        """End every process of the command, bring the workspace back, and return the command's status."""
        folder = self._stage.folder
        with trial_folder(folder) as inbox, tempfile.TemporaryFile(dir=folder) as file:
            script = scripts.collect(folder, self._has.spared, workspace=workspace)
            self._machine.call(script, root=True, stdout=file)
            status = archive.unpack(file, inbox)
            if workspace:
                if (inbox / "workspace").is_symlink() or not (inbox / "workspace").is_dir():
                    raise EvxError("archive_invalid", "the workspace did not come back")
                remove(folder / "workspace")
                (inbox / "workspace").rename(folder / "workspace")
                self._notices = disarm(folder / "workspace")
                self._has.sync(folder / "workspace")
        return status


def _users_own(path: Path, stage: Stage) -> bool:
    """`/usr/bin/python3` means the image's."""
    return path.is_relative_to(stage.plan.root) or not f"{path}/".startswith(_SYSTEM)
