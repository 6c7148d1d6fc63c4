"""`evx experiment`."""

import shlex
from pathlib import Path
from typing import Annotated, Any, Literal

import attrs
import typer

from evx.core.codec import STORED, WRITTEN
from evx.core.errors import EvxError
from evx.core.kit.executors import ExecutorOption
from evx.core.kit.output import JsonFlag, print_json, respond, respond_about_run, respond_with_result, share
from evx.core.kit.schemas import json_schema
from evx.core.plan import Plan
from evx.core.record import Header, Line
from evx.core.trace import Trace
from evx.core.trees import Tree
from evx.plugins.account import saving as account
from evx.plugins.experiments import forecast, review, validation
from evx.plugins.experiments.job import count_tasks, run_experiment
from evx.plugins.experiments.manifest import INVALID, Manifest, as_manifest, read_manifest
from evx.plugins.experiments.result import Result
from evx.plugins.experiments.scaffold import scaffold
from evx.plugins.experiments.summary import summarize


def init(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    template: Annotated[
        Literal["keyless", "codex"], typer.Option(help="A scripted agent that costs nothing, or your own Codex.")
    ] = "keyless",
    as_json: JsonFlag = False,
) -> None:
    """Write a small experiment to start from."""
    files, manifest = scaffold(folder, template), folder / "manifest.json"
    command = shlex.join(["evx", "experiment", "run", str(manifest), "--output", str(folder / "results")])
    cost = (
        "Its agent is scripted and costs nothing."
        if template == "keyless"
        else "Your Codex account pays for its trials."
    )
    text = f"Wrote {', '.join(files)} in {folder}.\n{cost}\nRead the manifest and the verifier, then: {command}"
    respond(
        {"manifest": str(manifest), "template": template, "scripted": template == "keyless", "files": files},
        text,
        as_json,
    )


def validate(
    file: Annotated[
        Path, typer.Argument(help="A manifest, a result.json, the output folder of a run, or - for stdin.")
    ],
    schema_only: Annotated[
        bool, typer.Option("--schema-only", help="Check this file alone, not the files that it names.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Check a manifest, or a result and the hashes of its traces. Runs nothing."""
    if file == validation.STDIN and not schema_only:
        raise EvxError("usage", "Standard input has no folder to check files in.", fix="Add --schema-only.")
    file = _file_in(file)
    data = validation.read_document(file, validation.INVALID if file.stem == "result" else INVALID)
    report: dict[str, object] = {"valid": True, "file": str(file)}
    if validation.is_result(data):
        result = validation.as_result(data, file)
        files = 0 if schema_only else validation.check_evidence(result, file)
        report |= {
            "kind": "result",
            "scripted": result.scripted,
            "evidenceChecked": not schema_only,
            "filesChecked": files,
        }
        note = (
            "Local evidence was not checked."
            if schema_only
            else f"{files:,} files of evidence have their recorded hashes."
        )
    else:
        manifest = as_manifest(data, file)
        review.review(manifest, file, files=not schema_only)
        trials = 2 * manifest.repetitions * (len(manifest.keyed_tasks) if schema_only else count_tasks(manifest, file))
        report |= {"kind": "manifest", "scripted": manifest.scripted, "trials": trials or None}
        note = f"It declares {trials:,} trials." * bool(trials) + " Its files were not checked." * schema_only
    note += " Its agent is scripted." * bool(report["scripted"])
    respond(report | {"note": note}, f"{file} is a valid {report['kind']}. {note}", as_json)


def _share(help: str, least: float = 0) -> Any:
    return typer.Option(parser=lambda text: share(text, least), metavar="SHARE", help=help)


def plan(
    baseline: Annotated[float | None, _share("The pass rate now, such as 0.5 or 50%.")] = None,
    effect: Annotated[float | None, _share("The smallest change that matters, such as 0.3.", -1)] = None,
    candidate: Annotated[float | None, _share("Or the pass rate after that change.")] = None,
    pilot: Annotated[Path | None, typer.Option(help="A small run to take the rate, cost and time from.")] = None,
    power: Annotated[float, _share("The chance of showing the change, if it is real.", 0.5)] = 0.8,
    cost_per_trial: Annotated[float | None, typer.Option(min=0, max=1e6, help="In dollars.")] = None,
    seconds_per_trial: Annotated[float | None, typer.Option(min=0, max=1e6)] = None,
    concurrency: Annotated[int | None, typer.Option(min=1, help="Trials at once. Default: the pilot's, or 2.")] = None,
    budget: Annotated[
        float | None, typer.Option(min=0, max=1e9, help="Also say what this many dollars can show.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Say how many pairs, dollars and minutes an effect takes to show. Runs nothing."""
    if baseline is None and pilot is None:
        raise EvxError("usage", "State the pass rate now with --baseline, or name a --pilot run.")
    if effect is not None and candidate is not None:
        raise EvxError("usage", "Give --effect or --candidate, not both.")
    known = forecast.from_pilot(validation.read_result(_file_in(pilot))) if pilot else forecast.Assumptions(baseline=0)
    stated: dict[str, Any] = {"baseline": baseline, "power": power, "concurrency": concurrency, "budget_usd": budget}
    stated |= {"cost_per_trial": cost_per_trial, "seconds_per_trial": seconds_per_trial}
    known = attrs.evolve(known, **{key: value for key, value in stated.items() if value is not None})
    if (change := effect if candidate is None else candidate - known.baseline) is not None:
        known = attrs.evolve(known, effect=change, effect_from_pilot=False)
    found = forecast.forecast(known)
    respond(found, forecast.describe(found), as_json)


def run(
    manifest: Annotated[Path, typer.Argument(help="The manifest, in JSON or YAML. Its commands will be run.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A new folder for the record and result.json.")],
    executor: ExecutorOption = None,
    project: account.Project = None,
    declared: account.Declared = None,
    local_only: account.LocalOnly = False,
    origin: account.ApiOrigin = None,
    timeout: account.Timeout = account.TIMEOUT_SECONDS,
    as_json: JsonFlag = False,
) -> None:
    """Run the verifier's controls, then every trial, and compare the variants. With a login, save it all."""
    written = read_manifest(manifest)
    saver = account.saving(local_only, project, origin, timeout, declared)
    with saver.running():
        result = run_experiment(written, manifest, output, declare=lambda draft: saver.register(draft, written, output))
    cloud = saver.save(result)
    view = shlex.join(["evx", "view", "--record", str(output)])
    respond_with_result(result, f"{summarize(result)}\n\nReport: {view}{saver.note}", output, as_json, cloud=cloud)


def compare(
    file: Annotated[Path, typer.Argument(help="A result.json, the output folder of a run, or - for stdin.")],
    as_json: JsonFlag = False,
) -> None:
    """Recompute the comparison of one result from its trials."""
    file = _file_in(file)
    result = validation.read_result(file)
    about = {key: getattr(result, key) for key in ("scripted", "variants", "differences", "treatment", "tasks")}
    respond_about_run(STORED.plain(result.comparison) | about, summarize(result), file.parent, as_json)


def schema(
    format: Annotated[
        Literal["manifest", "result", "run", "plan", "journal", "trace", "tree"], typer.Argument()
    ] = "manifest",
    as_json: JsonFlag = False,
) -> None:
    """Print the JSON Schema of the manifest or of a stored format."""
    stored = {"result": Result, "run": Header, "plan": Plan, "journal": Line, "trace": Trace, "tree": Tree}
    print_json(json_schema(stored[format], STORED) if format in stored else json_schema(Manifest, WRITTEN))


def _file_in(path: Path) -> Path:
    return path / "result.json" if path.is_dir() else path
