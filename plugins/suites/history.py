"""The attempts that a record root holds, from finished, running and killed runs alike, and which can be carried."""

import contextlib
import functools
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import attrs
import msgspec

from evx.core.codec import STORED
from evx.core.kit.report import locator
from evx.core.trace import Usage
from evx.core.trial import Ending, Status, Trial, Verdict
from evx.plugins.suites.identity import Identities, Ingredients, differences
from evx.plugins.suites.pairs import Options, Pair
from evx.plugins.suites.project import Project

if TYPE_CHECKING:
    from evx.core.kit.redaction import Redaction

MEASURED = ("passed", "failed")
_FREE = Usage(input_tokens=0, output_tokens=0, cost_usd=0)


class _Artifact(msgspec.Struct):
    name: str
    sha256: str


class Past(msgspec.Struct, rename="camel"):
    """As much of a journal's trial as carrying needs. Reading it whole would take ten times as long."""

    id: str
    status: str
    reason: str
    ending: str
    score: float | None = None
    identity: str | None = None
    origin: str | None = None
    started_at: str | None = None
    phases: dict[str, list[float]] = {}
    verdicts: msgspec.Raw = msgspec.Raw(b"[]")
    artifacts: list[_Artifact] = []
    folder: str | None = None  # Replaced by the name of its run's folder.

    def artifact(self, name: str) -> str | None:
        return next((each.sha256 for each in self.artifacts if each.name == name), None)

    def checks(self) -> tuple[Verdict, ...]:
        return STORED.typed(json.loads(bytes(self.verdicts)), tuple[Verdict, ...])


class _Line(msgspec.Struct):
    trial: Past | None = None


@attrs.frozen
class Decision:
    """Why a slot runs, or what it is carried from."""

    reason: str
    detail: str = ""
    past: Past | None = None
    verdict: Verdict | None = None  # Set when it is carried.


class History:
    def __init__(self, root: Path, project: Project, identities: Identities) -> None:
        self.root, self._project, self._identities = root, project, identities
        self._slots: dict[str, list[Past]] = {}
        self._read: dict[str, int] = {}
        self._changed = functools.cache(self._changed_reads)
        self._parts = functools.cache(self._recorded_parts)
        self.redaction = functools.cache(self._redaction)
        self.run_id = functools.cache(self._run_id)
        self._fresh: set[int] = set()
        self.refresh()
        self._fresh.clear()

    def refresh(self, leaving_out: str = "") -> None:
        """Read what has been added. A line that cannot be read is as good as none: its slot runs again."""
        decoder = msgspec.json.Decoder(_Line)
        for name in os.listdir(self.root) if self.root.is_dir() else ():
            for line in () if name.startswith(".") or name == leaving_out else self._new_lines(name):
                with contextlib.suppress(msgspec.DecodeError):
                    if (past := decoder.decode(line).trial) and past.identity and not past.origin:
                        past.folder = name
                        self._slots.setdefault(past.id, []).append(past)
                        self._fresh.add(id(past))

    def current(self, pair: Pair, ordinal: int) -> list[Past]:
        """The attempts of a slot whose identity still holds, the oldest first."""
        identity = self._identities.of(pair)
        found = [
            past
            for past in self._slots.get(pair.slot_id(ordinal), ())
            if (past.identity == identity or (self._identities.blind and not self._differences(identity, past)))
            and not self._changed(past.folder, past.artifact("reads.json"))
        ]
        return sorted(found, key=lambda past: past.started_at or "")

    def decide(self, pair: Pair, ordinal: int, options: Options, *, explain: bool = False) -> Decision:
        """What another run has finished since this one began is carried whatever `--rerun` says."""
        current = self.current(pair, ordinal)
        past = next((each for each in reversed(current) if each.status in MEASURED), None)
        if not past:
            if current:
                return Decision(current[-1].status, "only passed and failed attempts are carried", current[-1])
            return self._stale(pair, ordinal) if explain else Decision("changed")
        if not os.path.isfile(f"{self.root}/{past.folder}/evidence/{past.artifact('trace.json')}"):
            return Decision("evidence-missing", "its run no longer holds its trace", past)
        verdict = _graded(past, options.strict)
        took, timeout = past.phases.get("test", (0, 0))[1], pair.setup.timeout
        if past.ending == Ending.TIMED_OUT and timeout > took + 0.001:
            return Decision("timeout", f"it timed out, and now has {timeout:g} s", past)
        if past.ending != Ending.TIMED_OUT and took > timeout:
            return Decision("timeout", f"it took {took:.3g} s, and now has {timeout:g} s", past)
        for flag, which in (("rerun", options.rerun), ("keep-sandbox", options.keep_sandbox)):
            if (which == "all" or (which and verdict.status is Status.FAILED)) and id(past) not in self._fresh:
                return Decision(flag, f"--{flag} {which}", past)
        return Decision("carried", past=past, verdict=verdict)

    def stand_in(self, decision: Decision) -> Trial:
        """It costs nothing, and its evidence stays where it is."""
        past, verdict = decision.past, decision.verdict
        assert past and verdict
        reason = verdict.reason if verdict.status is Status.PASSED else self.redaction(past.folder).text(verdict.reason)
        return Trial(
            id=past.id,
            status=verdict.status,
            reason=reason,
            score=verdict.score,
            ending=Ending(past.ending),
            identity=past.identity,
            origin=self.run_id(past.folder),
            started_at=past.started_at,
            usage=_FREE,
        )

    def locator(self, past: Past) -> str:
        return locator(self.run_id(past.folder), past.id)

    def _stale(self, pair: Pair, ordinal: int) -> Decision:
        earlier = self._slots.get(pair.slot_id(ordinal))
        if not earlier:
            return Decision("new", "it has no earlier attempt")
        past = max(earlier, key=lambda each: each.started_at or "")
        changed = self._differences(self._identities.of(pair), past)
        changed += [f"data:{path}" for path in self._changed(past.folder, past.artifact("reads.json"))]
        return Decision("changed", ", ".join(dict.fromkeys(changed)), past)

    def _differences(self, identity: str, past: Past) -> list[str]:
        (*now, case), (*then, old_case) = identity.split("-"), (past.identity or "").split("-")
        found = [] if case == old_case else ["data:case"]
        for new, old in zip(now, then, strict=False):
            if new != old:
                found += differences(self._identities.parts[new], self._parts(past.folder).get(old, {}))
        return found

    def _new_lines(self, name: str) -> Iterator[bytes]:
        try:
            with open(f"{self.root}/{name}/journal.jsonl", "rb") as file:
                file.seek(self._read.get(name, 0))
                data = file.read()
        except OSError:
            return
        data = data[: data.rfind(b"\n") + 1]
        self._read[name] = self._read.get(name, 0) + len(data)
        if b'"origin":null' in data:
            yield from data.splitlines()

    def _changed_reads(self, folder: str | None, sha256: str | None) -> list[str]:
        try:
            read = json.loads(Path(self.root, folder or "", "evidence", sha256).read_bytes()) if sha256 else {}
        except (OSError, ValueError):
            return ["(the list of what it read is lost)"]
        return self._project.reads.changed(read)

    def _recorded_parts(self, folder: str | None) -> dict[str, Ingredients]:
        with contextlib.suppress(OSError, ValueError, KeyError):
            return dict(json.loads(Path(self.root, folder or "", "plan.json").read_bytes())["source"]["ingredients"])
        return {}

    def _redaction(self, folder: str | None) -> "Redaction":
        from evx.core.kit.redaction import Redaction

        return Redaction.of(self.root / (folder or ""))

    def _run_id(self, folder: str | None) -> str:
        with contextlib.suppress(OSError, ValueError, KeyError):
            return str(json.loads(Path(self.root, folder or "", "run.json").read_bytes())["id"])
        return folder or ""


def _graded(past: Past, strict: bool) -> Verdict:
    if past.ending == Ending.FINISHED and b'"role":"soft"' in bytes(past.verdicts):
        from evx.plugins.suites.assertions import grade

        return grade(past.checks(), strict=strict)
    return Verdict(Status(past.status), reason=past.reason, score=past.score)
