"""`automate-report`: every step from a site to a report, except the one that only a person may take."""

import contextlib
import io
import json
import shlex
from pathlib import Path
from typing import Any

import attrs

from evx.core.codec import to_document
from evx.core.errors import EvxError
from evx.core.kit.files import save
from evx.core.kit.operations import Kind
from evx.core.kit.output import print_text
from evx.core.kit.pack import PackTask, TargetPack
from evx.plugins.audits import quality, readiness, sources
from evx.plugins.audits.site import visiting
from evx.plugins.packs import environment, matrix, review, running
from evx.plugins.packs.approval import check_approval
from evx.plugins.packs.authoring.draft import Wishes, pack_text, slug, write_pack
from evx.plugins.packs.authoring.generation import generate_pack
from evx.plugins.packs.authoring.improve import choose_agent
from evx.plugins.packs.authoring.ingest import write_ingest
from evx.plugins.packs.loading import PackFile, open_pack

GATE = 0.8
SMOKE_TASKS = 5


@attrs.frozen(kw_only=True)
class Request:
    wishes: Wishes
    described: dict[Kind, str | None]
    folder: Path
    surfaces: list[str]
    harness: str
    model: str | None
    effort: str
    model_url: str | None
    scripted: bool
    smoke_only: bool
    approver: str
    deterministic: bool
    offline: bool


class Automation:
    """However it ends, the manifest and the summary say how far it came."""

    def __init__(self, request: Request) -> None:
        self.request, self.folder = request, request.folder
        self.notes: list[str] = []
        self.files: dict[str, str] = {}
        self.runs: dict[str, Any] = {}

    def run(self) -> dict[str, Any]:
        environment.load_dotenv()
        try:
            file = self._pack()
            self._hand_over(file)
            self._trials("smoke", file, [task.id for task in _smoke(file.pack)])
            if not self.request.smoke_only:
                self._trials("full", file, [])
        except EvxError as error:
            self._record(error.code, error.message)
            error.details |= {"files": self.files}
            raise
        return self._record("complete", "The smoke run passed." if self.request.smoke_only else "Both runs passed.")

    def _pack(self) -> PackFile:
        """One that is there is kept, since a person may have edited or approved it."""
        request, path = self.request, self.folder / f"{slug(self.request.wishes.product)}.generated.full.pack.yaml"
        if path.exists():
            self._note(f"The pack at {path} was kept. Delete it to draft a new one.")
        else:
            described = request.described if any(request.described.values()) else self._search()
            interface = sources.describe(sources.chosen(described, offline=request.offline))
            write_ingest(interface, self._file("ingest", "ingest.json"))
            smells = quality.assess(interface)
            self._write("smells", "smells.json", "".join(to_document(smells)))
            self._note(quality.headline(smells))
            agent = None
            if not request.deterministic and not request.offline:
                try:
                    agent = choose_agent(request.harness, request.model, request.effort, request.model_url)
                except EvxError as error:
                    self._note(" ".join(error.message.split()))
            write_pack(generate_pack(interface, request.wishes, agent, path).pack, path)
        self.files["pack"] = str(path)
        return open_pack(path)

    def _search(self) -> dict[Kind, str | None]:
        for url in filter(None, (self.request.wishes.site, *self.request.wishes.docs)):
            with visiting(url, offline=self.request.offline) as site:
                for look in (readiness.audit, readiness.discover):
                    if found := next((each.url for each in look(site).checks if each.id == "openapi"), None):
                        self._note(f"The site leads to a description at {found}.")
                        return {"openapi": found}
        raise EvxError(
            "spec_missing", "No description of the API was named or found.", fix="Give --openapi or --graphql."
        )

    def _hand_over(self, file: PackFile) -> None:
        """Stops unless a person has approved the pack and set its variables."""
        pack, approval = file.pack, check_approval(file)
        self._note(f"The pack has {len(pack.tasks)} tasks, and {approval.sentence}.")
        self._write(
            "smokePack", file.path.name.replace(".full.", ".smoke."), pack_text(attrs.evolve(pack, tasks=_smoke(pack)))
        )
        self._write("review", "review.txt", review.describe(file, approval) + "\n")
        approve = ["evx", "pack", "review", "--pack", file.argument, "--approve", "--by", self.request.approver]
        needs = environment.needs(pack, matrix.chosen_surfaces(pack, self.request.surfaces))
        items = [(need.is_set, f"Set `{need.name}` in `.env`. {need.purpose}") for need in needs if need.required]
        items += [(False, pack.notice)] * bool(pack.notice)
        items.append((approval.ok, f"Read `review.txt`, then: `{shlex.join(approve)}`"))
        lines = [f"- [{'x' if done else ' '}] {text}\n" for done, text in items]
        self._write("checklist", "configuration-checklist.md", "".join(["# Before the first trial\n\n", *lines]))
        if not approval.ok:
            message = (
                f"A person must review the pack. Read {self.files['review']}, approve, and run this command again."
            )
            raise EvxError("pack_changed" if approval.status == "changed" else "pack_unreviewed", message, fix=approve)
        environment.require(pack)

    def _trials(self, name: str, file: PackFile, tasks: list[str]) -> None:
        """The smoke run takes its tasks from the approved pack, so one approval covers both runs."""
        request = self.request
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            failed = running.run(
                file.argument,
                self.folder / name,
                surface=request.surfaces,
                harness=[request.harness],
                model=[request.model] if request.model else None,
                effort=request.effort,
                task=tasks,
                min_pass_rate=GATE,
                model_url=request.model_url,
                scripted=request.scripted,
                as_json=True,
            )
        result = json.loads(printed.getvalue())
        self.runs[name] = {key: result[key] for key in ("gate", "counts", "scripted")}
        self.files[f"{name}Report"] = result["html"]
        counts = ", ".join(f"{count} {status}" for status, count in result["counts"].items() if count) or "no trial"
        self._note(
            f"The {name} run{', with a scripted agent' * result['scripted']}: {counts}. Report: {result['html']}"
        )
        if failed:
            raise EvxError(
                "gate_failed", f"The {name} run did not pass its gate of {GATE:.0%}.", fix=f"Open {result['html']}."
            )

    def _record(self, status: str, outcome: str) -> dict[str, Any]:
        company = self.request.wishes.product
        self._write(
            "summary",
            "share-summary.md",
            "\n".join([f"# {company}\n", f"{outcome}\n", *(f"- {each}" for each in self.notes), ""]),
        )
        path = self._file("manifest", "automation-manifest.json")
        about = {"schema": "evx.automation/v1", "company": company, "status": status, "outcome": outcome}
        manifest = about | {"notes": self.notes, "files": self.files, "runs": self.runs}
        save(path, "".join(to_document(manifest)).encode())
        return manifest

    def _note(self, text: str) -> None:
        self.notes.append(text)
        print_text(text, err=True)

    def _file(self, key: str, name: str) -> Path:
        self.files[key] = str(self.folder / name)
        return self.folder / name

    def _write(self, key: str, name: str, text: str) -> None:
        save(self._file(key, name), text.encode())


def _smoke(pack: TargetPack) -> tuple[PackTask, ...]:
    """The first task of each level, then the others."""
    counted = [task for task in pack.tasks if task.counted]
    firsts = {task.difficulty: task.id for task in reversed(counted)}.values()
    return tuple(sorted(counted, key=lambda task: task.id not in firsts)[:SMOKE_TASKS])
