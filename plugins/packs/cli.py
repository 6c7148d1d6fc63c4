"""`evx pack`."""

from pathlib import Path
from typing import Annotated

import attrs
import typer

from evx.core.errors import EvxError, suggestion
from evx.core.kit import credentials
from evx.core.kit.output import JsonFlag, print_json, print_text, respond
from evx.core.kit.pack import PACK, TargetPack, digest
from evx.core.kit.schemas import json_schema
from evx.plugins.packs import approval, environment, job, matrix, qualify, report, reset, review, verification
from evx.plugins.packs import options as flag
from evx.plugins.packs.ledger import known_ledgers, ledgers_in
from evx.plugins.packs.summary import summarize
from evx.plugins.reports import statics


def review_pack(
    pack: flag.Pack,
    approve: Annotated[bool, typer.Option("--approve", help="Record that you have read it and want it run.")] = False,
    by: Annotated[str, typer.Option("--by", help="Who approves.")] = "unspecified",
    as_json: JsonFlag = False,
) -> None:
    """Show what a pack runs and sends, and what changed since it was approved."""
    file = flag.opened(pack)
    state = approval.check_approval(file)
    if approve:
        state = attrs.evolve(approval.approve(file, by), changes=state.changes)
    if as_json:
        about = {
            "name": file.pack.name,
            "tasks": len(file.pack.tasks),
            "approved": state.ok,
            "file": str(approval.sidecar(file)),
        }
        print_json(about | attrs.asdict(state) | {"warnings": review.concerns(file.pack)})
    else:
        hint = "" if state.ok else f"\nTo approve: evx pack review --pack {file.argument} --approve --by YOU"
        print_text(review.describe(file, state) + hint)


def init(pack: flag.Pack, surface: flag.Surfaces = None, as_json: JsonFlag = False) -> None:
    """Print the lines for .env that the pack needs."""
    loaded = flag.opened(pack).pack
    found = environment.needs(loaded, matrix.chosen_surfaces(loaded, surface or ["all"]))
    if as_json:
        print_json({"variables": _listed(found)})
    else:
        print_text(environment.stub(loaded, found))


def check_env(pack: flag.Pack, surface: flag.Surfaces = None, as_json: JsonFlag = False) -> int:
    """Say which variables are set. Shows no value and contacts nothing."""
    loaded = flag.opened(pack).pack
    surfaces = matrix.chosen_surfaces(loaded, surface or ["all"])
    found = environment.needs(loaded, surfaces)
    missing = [need.name for need in found if need.required and not need.surface and not need.is_set]
    blocked = {name: obstacle for name in surfaces if (obstacle := matrix.unmet(loaded, name))}
    lines = [
        f"{'set' if each.is_set else 'missing' if each.required else 'optional':8}  {each.name}: {each.purpose}"
        for each in found
    ]
    lines += [f"The {name} surface is blocked ({cause}): {reason}" for name, (cause, reason) in blocked.items()]
    lines += [f"Not ready. Set {', '.join(missing)} in .env." if missing else "Ready."]
    causes = {name: cause for name, (cause, _) in blocked.items()}
    respond(
        {"ok": not missing, "missing": missing, "blocked": causes, "variables": _listed(found)},
        "\n".join(lines),
        as_json,
    )
    return int(bool(missing))


def qualify_pack(
    pack: flag.Pack, task: flag.Tasks = None, skip_review: flag.SkipReview = False, as_json: JsonFlag = False
) -> int:
    """Prove the oracles on the live product, with no agent: they must fail first, and pass after the reference."""
    loaded = flag.opened(pack, gated=not skip_review).pack
    environment.require(loaded)
    matrix.check_health(loaded)
    found, removals = qualify.qualify(loaded, matrix.chosen_tasks(loaded, task or ()))
    ok = bool(found) and all(each.status == "qualified" for each in found)
    redaction = credentials.redaction(loaded)
    text = f"{qualify.summarize(found)}\nCleanup: {reset.summarize(removals)}"
    respond(redaction.document({"ok": ok, "tasks": found, "cleanup": removals}), redaction.prose(text), as_json)
    return int(not ok)


def verify_generated(
    pack: flag.Pack,
    results: Annotated[list[Path], typer.Option("--results", help="Any number of run-*.json files, or their folder.")],
    more: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")] = None,
    task: flag.Tasks = None,
    surface: flag.Surfaces = None,
    harness: Annotated[str | None, typer.Option(help="The agent that you gave the prompts to.")] = None,
    effort: Annotated[str | None, typer.Option(help="Its effort.")] = None,
    observe: Annotated[list[str] | None, typer.Option(help="STEM=FILE or PROFILE=FILE: its transcript.")] = None,
    min_pass_rate: flag.Rate = None,
    html: Annotated[
        Path | None, typer.Option("--html", "--md", help="The report. Default: beside the results.")
    ] = None,
    snapshot: Annotated[Path | None, typer.Option(help="Default: beside the report.")] = None,
    run_dir: Annotated[Path | None, typer.Option(help="The folder of exec-plan, if the results lie elsewhere.")] = None,
    findings: statics.Findings = None,
    max_pages: Annotated[
        int | None, typer.Option(min=1, max=10_000, help="Also audit the pack's site_url, and crawl so many pages.")
    ] = None,
    max_depth: Annotated[int | None, typer.Option(min=0, help="The same, following so many links in a row.")] = None,
    offline: Annotated[bool, typer.Option("--offline", help="Audit no site on another machine.")] = False,
    skip_review: flag.SkipReview = False,
    as_json: JsonFlag = False,
) -> int:
    """Read the product's state back, and write the report. Exits 1 unless the gate passes."""
    least, file = flag.rate(min_pass_rate), flag.opened(pack)
    chosen = verification.Selection(
        tasks=task or (),
        surfaces=surface or (),
        harness=harness,
        effort=effort,
        transcripts=flag.pairs("--observe", observe or ()),
        plans=run_dir,
        skip_review=skip_review,
    )
    found = statics.read(findings or ())
    if max_pages or max_depth is not None:
        found += tuple(report.site_audits(file.pack, max_pages or 25, 2 if max_depth is None else max_depth, offline))
    verified = report.audited(verification.verify(file, [*results, *(more or ())], chosen, least), file.pack, found)
    folder = run_dir or (results[0] if results[0].is_dir() else results[0].parent)
    result, files = report.publish(verified, credentials.redaction(file.pack), html or folder / report.PAGE, snapshot)
    respond(attrs.asdict(result, recurse=False) | files, f"{summarize(result)}\n\nReport: {files['html']}", as_json)
    return int(not result.gate.passed)


def render_generated(
    snapshot: Annotated[Path, typer.Option(help="What a verification saved.")],
    html: Annotated[Path | None, typer.Option(help="Default: beside the snapshot.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write the report again from its snapshot. Contacts nothing."""
    page = html or snapshot.with_name(snapshot.stem.removesuffix(".snapshot") + ".html")
    result = report.render(report.read_snapshot(snapshot), page)
    respond({"html": str(page), "gate": result.gate, "counts": result.counts}, f"Report: {page}", as_json)


def reset_pack(
    pack: flag.Pack,
    ns: Annotated[list[str] | None, typer.Option("--ns", help="A namespace. Repeatable.")] = None,
    run_dir: Annotated[Path | None, typer.Option(help="Every namespace of the run in this folder.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would be deleted.")] = False,
    skip_review: flag.SkipReview = False,
    as_json: JsonFlag = False,
) -> int:
    """Delete what a run made, and nothing else. Verify first."""
    if not (ns or run_dir or dry_run):
        raise EvxError("usage", "Say what to delete with --ns or --run-dir. --dry-run alone lists all that is left.")
    file = flag.opened(pack)
    ledgers = ledgers_in(run_dir) if run_dir else [*ledgers_in(Path("results")), *known_ledgers()]
    wanted = reset.everything(job.with_claims(ledgers), file.pack.name)
    if unknown := set(ns or ()) - {name for _, name in wanted}:
        near = suggestion(min(unknown), [name for _, name in wanted[-20:]])
        message = f'No ledger of {file.pack.name} has the namespace "{min(unknown)}", so nothing was deleted. {near}'
        raise EvxError("namespace_unknown", message, fix="Give the run's folder with --run-dir.")
    if run_dir and not wanted:
        raise EvxError("namespace_unknown", f"{run_dir} holds no ledger of {file.pack.name}, so nothing was deleted.")
    wanted = [(ledger, name) for ledger, name in wanted if not ns or name in ns]
    if not skip_review and {ledger.read(name).pack_digest for ledger, name in wanted} - {digest(file.pack)}:
        approval.require_approval(file)
    environment.require(file.pack)
    removals = credentials.redaction(file.pack).document(reset.reset(file.pack, wanted, dry_run=dry_run))
    ok = all(removal.status != "left" for removal in removals)
    document = {"ok": ok, "dryRun": dry_run, "namespaces": [name for _, name in wanted], "removals": removals}
    respond(document, reset.summarize(removals), as_json)
    return int(not ok)


def schema(as_json: JsonFlag = False) -> None:
    """Print the JSON Schema of a pack."""
    print_json(json_schema(TargetPack, PACK))


def _listed(found: list[environment.Need]) -> list[dict[str, object]]:
    return [attrs.asdict(need) | {"set": need.is_set} for need in found]
