"""What each namespace made: one file for each, written before anything is made, so that a crash loses nothing."""

import contextlib
import json
import os
import re
import secrets
import string
import time
from pathlib import Path
from typing import Annotated, Any, Literal

import attrs

from evx.core import documents
from evx.core.codec import Pattern
from evx.core.kit.pack import TargetPack, digest
from evx.core.kit.templates import Values

FOLDER = "ledger"
NAMESPACE = "[A-Za-z0-9][A-Za-z0-9-]{5,199}"


@attrs.frozen(kw_only=True)
class Entry:
    schema: Literal["evx.pack-ledger/v1"] = "evx.pack-ledger/v1"
    ns: Annotated[str, Pattern(NAMESPACE, "a namespace")]
    pack: str
    pack_digest: str
    base_url: str
    since: float
    scopes: dict[str, dict[str, Any]] = attrs.Factory(dict)  # By task: its `ns`, and what its setup captured.
    claims: dict[str, tuple[dict[str, str], ...]] = attrs.Factory(dict)  # By task: ids that the agent may have made.


@attrs.frozen
class Ledger:
    folder: Path

    @classmethod
    def of(cls, run_folder: Path) -> "Ledger":
        return cls(run_folder.absolute() / FOLDER)

    @classmethod
    def shared(cls) -> "Ledger":
        """For work that has no run folder."""
        return cls.of(_index().parent)

    def begin(self, pack: TargetPack, ns: str) -> Entry:
        if not self.folder.is_dir():
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            _remember(self.folder)
        return Entry(ns=ns, pack=pack.name, pack_digest=digest(pack), base_url=base_url(pack), since=time.time())

    def write(self, entry: Entry) -> Entry:
        documents.write(self.folder / f"{entry.ns}.json", entry)
        return entry

    def read(self, ns: str) -> Entry:
        return documents.parse(self.folder / f"{ns}.json", Entry)

    def namespaces(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("*.json"))

    def touched(self, ns: str) -> Path:
        """Exists once a reset has begun. A read-back after that would blame the agent for what evx deleted."""
        return self.folder / f"{ns}.reset"

    def done(self, ns: str) -> Path:
        return self.folder / f"{ns}.clean"

    def forget(self, ns: str) -> None:
        if self.done(ns).exists():
            for path in (self.folder / f"{ns}.json", self.touched(ns), self.done(ns)):
                path.unlink()

    def facts(self, entry: Entry) -> dict[str, Any]:
        """What the read-back verifier needs to know of a trial."""
        return {"ns": entry.ns, "scopes": entry.scopes, "since": entry.since, "cleared": str(self.touched(entry.ns))}


def new_namespace(pack: TargetPack, *label: str) -> str:
    words = (
        pack.run_id or "gen",
        *label,
        "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(8)),
    )
    return "-".join(filter(None, (re.sub("[^A-Za-z0-9-]", "", word).strip("-")[:40] for word in words)))


def base_url(pack: TargetPack) -> str:
    return str(Values(connection=pack.connection).words(pack.base_url))


def ledgers_in(run_dir: Path) -> list[Ledger]:
    return [Ledger.of(folder.parent) for folder in (*run_dir.glob(FOLDER), *sorted(run_dir.glob(f"record-*/{FOLDER}")))]


def known_ledgers() -> list[Ledger]:
    """Every ledger that this user's runs wrote and that still exists."""
    with contextlib.suppress(OSError, ValueError):
        folders = dict.fromkeys(Path(json.loads(line)) for line in _index().read_bytes().splitlines())
        return [Ledger(folder) for folder in folders if folder.is_dir()]
    return []


def _index() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "evx/ledgers.jsonl"


def _remember(folder: Path) -> None:
    """Lets `reset --ns` find the ledger. Without it, `--run-dir` still does."""
    with contextlib.suppress(OSError):
        _index().parent.mkdir(parents=True, exist_ok=True)
        with _index().open("a") as file:
            file.write(json.dumps(str(folder)) + "\n")
