"""One trial's evidence, as plain data that has passed the redactors."""

import contextlib
import difflib
import functools
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, TypeVar

import attrs

from evx.core import trees
from evx.core.codec import STORED, to_line
from evx.core.documents import require_schema
from evx.core.errors import EvxError
from evx.core.kit.redaction import Redaction
from evx.core.kit.replies import is_refusal
from evx.core.kit.report import Row
from evx.core.plan import Plan
from evx.core.store import Store
from evx.core.surface import LOG
from evx.core.text import clip
from evx.core.trace import Event, Trace
from evx.core.trial import Artifact

T = TypeVar("T")
SINGLE_FILE_BYTES = 20 << 20  # Of transcripts.
MAX_FILES = 200
MAX_DIFFS = 40
MAX_FILE_BYTES = 256 << 10
_MAX_ALIGNED_LINES = 3000  # difflib can take quadratic time.


@attrs.frozen(kw_only=True)
class Change:
    path: str
    kind: Literal["added", "changed", "deleted"]
    diff: str = ""
    note: str = ""  # Why there is no diff.


@attrs.frozen(kw_only=True)
class Detail:
    prompt: str = ""
    trace: Trace | None = None
    changes: tuple[Change, ...] = ()
    stderr: str = ""
    problems: tuple[str, ...] = ()  # Evidence that is missing, damaged or left out.

    @property
    def steps(self) -> tuple[Event, ...]:
        """What the agent did, ending in its answer."""
        if not self.trace:
            return ()
        own = tuple(event for event in self.trace.events if event.source == "agent")
        said = not self.trace.answer or any(event.text.strip() == self.trace.answer.strip() for event in own[-3:])
        return own if said else (*own, Event(kind="message", text=self.trace.answer))

    @property
    def observed(self) -> tuple[Event, ...]:
        return tuple(event for event in self.trace.events if event.source != "agent") if self.trace else ()


Details = Callable[[Row], Detail]


def went_wrong(event: Event) -> bool:
    return event.failed or (event.kind in ("command", "mcp", "web") and is_refusal(event.output or ""))


def subject(event: Event) -> str:
    """What was said, or what a call was given."""
    return event.text or (json.dumps(event.input, ensure_ascii=False) if event.input else "")


def about(row: Row) -> dict[str, str]:
    """A trial's identity and provenance."""
    known = {
        "Task": row.task,
        "Agent": row.agent,
        "Configuration": row.column,
        "Repeat": str(row.repeat),
        "Model": row.model,
        "Ending": row.ending,
        "Started": row.started_at,
        "Namespace": row.namespace,
        "Run": row.run_id,
        "Slot": row.slot_id,
    }
    return {key: str(value) for key, value in known.items() if value} | {k: str(v) for k, v in row.facts.items()}


def shortened(detail: Detail, characters: int, events: int = 1000) -> Detail:
    """Within bounds that a page can hold. The end of a long output stays, since errors are there."""

    def cut(text: str) -> str:
        half = characters // 2
        return text if len(text) <= characters + 50 else f"{clip(text[:-half], half)}\n{text[-half:]}"

    def short(event: Event) -> Event:
        return attrs.evolve(event, text=cut(subject(event)), output=event.output and cut(event.output), input=None)

    trace, problems = detail.trace, detail.problems
    if trace and (extra := len(trace.events) - events) > 0:
        trace = attrs.evolve(trace, events=trace.events[: events // 2] + trace.events[-events // 2 :])
        problems += (f"{extra:,} steps in the middle are left out. `evx show --execution` has them all.",)
    return Detail(
        prompt=cut(detail.prompt),
        trace=trace and attrs.evolve(trace, answer=cut(trace.answer), events=tuple(map(short, trace.events))),
        changes=tuple(attrs.evolve(change, diff=cut(change.diff)) for change in detail.changes),
        stderr=cut(detail.stderr),
        problems=problems,
    )


def carried(items: Sequence[T], read: Callable[[T], Detail], comes_last: Callable[[T], bool]) -> list[Detail]:
    """A detail for each item, for as many as one file can hold."""
    left_out = Detail(problems=("This file has no room for its transcript. `evx view` shows it.",))
    kept, room = [left_out] * len(items), SINGLE_FILE_BYTES
    for index in sorted(range(len(items)), key=lambda index: comes_last(items[index])):
        kept[index] = shortened(read(items[index]), 6000, 400)
        if (room := room - len(to_line(kept[index]))) < 0:
            break
    return kept


class Evidence:
    """Reads a run's store. A file that is missing or damaged costs only its own part of a detail."""

    def __init__(self, plan: Plan, store: Store, redaction: Redaction) -> None:
        self._store, self._redaction = store, redaction
        self._tasks, self._arms = {task.id: task for task in plan.tasks}, {arm.id: arm for arm in plan.arms}
        self._trace = functools.lru_cache(256)(self._read_trace)
        self._layer = functools.lru_cache(16)(lambda sha256: {each.path: each for each in self._tree(sha256).entries})

    def trace(self, row: Row) -> Trace | None:
        return _kept(row.artifacts, "trace.json", self._trace, [])

    def detail(self, artifacts: Sequence[Artifact], task_id: str, arm_id: str) -> Detail:
        task, problems = self._tasks[task_id], list[str]()
        layers = [layer for layer in (self._arms[arm_id].overlay, task.files) if layer]
        prompt = next((each.name for each in artifacts if each.name.startswith("prompt")), "")
        return Detail(
            prompt=_kept(artifacts, prompt, self.text, problems) or self._redaction.text(task.prompt),
            trace=_kept(artifacts, "trace.json", self._trace, problems),
            changes=_kept(artifacts, "changes.json", lambda sha256: self._changes(sha256, layers, problems), problems)
            or (),
            stderr=_kept(artifacts, "agent.stderr", self.text, problems) or "",
            problems=tuple(map(self._redaction.text, (*problems, *self._unread(artifacts, prompt)))),
        )

    def text(self, sha256: str) -> str:
        return self._redaction.text(self._store.read(sha256).decode(errors="replace"))

    def _unread(self, artifacts: Sequence[Artifact], prompt: str) -> Iterator[str]:
        for artifact in artifacts:
            if artifact.name not in (prompt, "trace.json", "changes.json", "agent.stderr"):
                problems: list[str] = []
                with _noting(artifact, problems):
                    self._store.checked(artifact.sha256)
                yield from problems

    def _read_trace(self, sha256: str) -> Trace:
        return self._redaction.document(self._parsed(sha256, Trace))

    def _tree(self, sha256: str) -> trees.Tree:
        return self._parsed(sha256, trees.Tree)

    def _parsed(self, sha256: str, kind: type[T]) -> T:
        require_schema(data := json.loads(self._store.read(sha256)), kind, "It")
        return STORED.typed(data, kind)

    def _changes(self, sha256: str, layers: list[str], problems: list[str]) -> tuple[Change, ...]:
        tree = self._tree(sha256)
        entries = [entry for entry in tree.entries if entry.kind != "folder" and entry.path != LOG]
        problems += [f"The file changes were not kept: {tree.omitted}."] * bool(tree.omitted)
        problems += [f"{len(entries) - MAX_FILES:,} more changed files are not listed."] * (len(entries) > MAX_FILES)
        changes = []
        for number, new in enumerate(entries[:MAX_FILES]):
            old = next((found for layer in layers if (found := self._layer(layer).get(new.path))), None)
            if not old or (old.kind != "folder" and (old.content, old.mode) != (new.content, new.mode)):
                changes.append(self._change(old, new, with_diff=number < MAX_DIFFS))
        return tuple(changes)

    def _change(self, old: trees.Entry | None, new: trees.Entry, with_diff: bool) -> Change:
        change = Change(
            path=self._redaction.text(new.path),
            kind="deleted" if new.kind == "deleted" else "changed" if old else "added",
        )
        if not with_diff:
            return attrs.evolve(change, note=f"Only the first {MAX_DIFFS} files have a diff.")
        try:
            before, after = self._lines(old), self._lines(new)
        except ValueError as error:
            return attrs.evolve(change, note=str(error))
        except (EvxError, OSError):
            return attrs.evolve(change, note="Its content is missing or damaged.")
        if min(len(before), len(after)) > _MAX_ALIGNED_LINES:
            return attrs.evolve(change, note=f"It has over {_MAX_ALIGNED_LINES:,} lines.")
        return attrs.evolve(change, diff="\n".join(list(difflib.unified_diff(before, after, lineterm=""))[2:]))

    def _lines(self, entry: trees.Entry | None) -> list[str]:
        """Redacted whole, since a diff could cut a secret of several lines."""
        if not entry or entry.kind == "deleted":
            return []
        if entry.kind == "link":
            return [f"A link to {self._redaction.text(entry.content)}"]
        if self._store.path(entry.content).stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"It is over {MAX_FILE_BYTES >> 10} KiB.")
        if "\0" in (text := self._store.read(entry.content).decode(errors="replace")) or "\ufffd" in text:
            raise ValueError("It is not text.")
        return self._redaction.text(text).splitlines()


def _kept(artifacts: Sequence[Artifact], name: str, read: Callable[[str], T], problems: list[str]) -> T | None:
    for artifact in artifacts:
        if artifact.name == name:
            with _noting(artifact, problems):
                return read(artifact.sha256)
    return None


@contextlib.contextmanager
def _noting(artifact: Artifact, problems: list[str]) -> Iterator[None]:
    try:
        yield
    except EvxError as error:
        if error.code not in ("evidence_damaged", "schema_unsupported"):
            raise
        state = "is missing." if error.message.endswith("is missing.") else "is damaged: its hash has changed."
        problems.append(f"{artifact.name} {state if error.code == 'evidence_damaged' else error.message[3:]}")
    except (ValueError, OSError, RecursionError):
        problems.append(f"{artifact.name} is damaged: it cannot be read.")
