"""`evx experiment`."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from evx.core.codec import STORED, WRITTEN
from evx.core.kit.output import JsonFlag, print_json, respond, respond_about_run, respond_with_result
from evx.core.kit.schemas import json_schema
from evx.core.plan import Plan
from evx.core.record import Header, Line
from evx.core.trace import Trace
from evx.core.trees import Tree
from evx.plugins.experiments import review, validation
from evx.plugins.experiments.job import run_experiment
from evx.plugins.experiments.manifest import INVALID, Manifest, as_manifest, read_manifest
from evx.plugins.experiments.result import Result
from evx.plugins.experiments.scaffold import scaffold
from evx.plugins.experiments.summary import summarize

experiment = typer.Typer(
    help="Declare, run and compare a paired experiment.", add_completion=False, rich_markup_mode=None
)


@experiment.command()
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


@experiment.command()
def validate(
    file: Annotated[Path, typer.Argument(help="A manifest, a result.json, or the output folder of a run.")],
    schema_only: Annotated[
        bool, typer.Option("--schema-only", help="Check this file alone, not the files that it names.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Check a manifest, or a result and the hashes of its traces. Runs nothing."""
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
        report |= {"kind": "manifest", "scripted": manifest.agent.scripted, "trials": 2 * manifest.repetitions}
        note = f"It declares {2 * manifest.repetitions:,} trials." + " Its files were not checked." * schema_only
    note += " Its agent is scripted." * bool(report["scripted"])
    respond(report | {"note": note}, f"{file} is a valid {report['kind']}. {note}", as_json)


@experiment.command()
def run(
    manifest: Annotated[Path, typer.Argument(help="The manifest, in JSON or YAML. Its commands will be run.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="A new folder for the record and result.json.")],
    local_only: Annotated[bool, typer.Option("--local-only", help="Keep the result on this machine.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Run the verifier's controls, then every trial, and compare the variants."""
    result = run_experiment(read_manifest(manifest), manifest, output)
    cloud = {"status": "local-only", "reason": "requested" if local_only else "not-authenticated"}
    respond_with_result(result, summarize(result), output, as_json, cloud=cloud)


@experiment.command()
def compare(
    file: Annotated[Path, typer.Argument(help="A result.json, or the output folder of a run.")],
    as_json: JsonFlag = False,
) -> None:
    """Recompute the comparison of one result from its trials."""
    file = _file_in(file)
    result = validation.as_result(validation.read_document(file, validation.INVALID), file)
    about = {"name": result.manifest.name, "scripted": result.scripted, "variants": result.variants}
    respond_about_run(STORED.plain(result.comparison) | about, summarize(result), file.parent, as_json)


@experiment.command()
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
