"""`evx demo`."""

import contextlib
import json
import os
import runpy
import secrets
import shlex
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import attrs
import typer

from evx.core import registry
from evx.core.kit.output import JsonFlag, print_json, print_text
from evx.core.kit.redaction import Redaction
from evx.plugins.demo import surfaces
from evx.plugins.experiments.job import run_experiment
from evx.plugins.experiments.manifest import read_manifest
from evx.plugins.experiments.scaffold import scaffold
from evx.plugins.experiments.summary import summarize
from evx.plugins.packs.summary import summarize as summarize_pack

_KEY = "EVX_DEMO_KEY"
_INTRODUCTION = """\
Does a worked example in a README help an agent?

The agent is asked for a command of a made-up tool. In each pair of trials it
gets the README as it is (baseline) and the README with an example (candidate).
A separate program checks every answer.

{who}
So this shows how evx works. It says nothing about real agents.
"""
_CLOSING = """\
Start your own: evx experiment init my-experiment, or evx pack --help

See why the trials failed, and what to change:
  evx show --record {matrix}
  evx view --record {experiment}
Report: {page}"""


def demo(
    harness: Annotated[str | None, typer.Option(help="Drive this installed agent CLI, on a scripted model.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A new folder. Default: a temporary one.")
    ] = None,
    offline: Annotated[bool, typer.Option("--offline", help="Use no network, as is always so.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Run an experiment and a surface matrix with a scripted agent: no key, no network, no cost."""
    os.environ["EVX_EXECUTOR"] = "local"  # Its product is on this machine.
    harness = (harness or "command").lower()
    registry.get("harness", harness)
    folder = output or Path(tempfile.mkdtemp(prefix="evx-demo-"))
    scaffold(folder, "keyless")
    path, results = folder / "manifest.json", folder / "results"
    if not as_json:
        who = (
            "The agent here is a script."
            if harness == "command"
            else f"The {harness} CLI is real; its model is a script."
        )
        print_text(_INTRODUCTION.format(who=who))
    with _agent(harness, folder) as agent:
        declared = json.loads(path.read_bytes()) | {"agent": {"harness": harness, "scripted": True, **agent}}
        declared["verifier"]["argv"][0] = sys.executable
        path.write_text(json.dumps(declared, indent=2) + "\n")
        result = run_experiment(read_manifest(path), path, results)
    result = Redaction.of(results).document(result)
    if not as_json:
        print_text(f"\n{summarize(result)}\n\n{surfaces.INTRODUCTION}")
    matrix, page = surfaces.run_matrix(folder / "notes")
    if as_json:
        pack = attrs.asdict(matrix, recurse=False) | {"html": str(page)}
        print_json(attrs.asdict(result, recurse=False) | {"output": str(results), "pack": pack})
    else:
        runs = {"matrix": shlex.quote(str(page.parent)), "experiment": shlex.quote(str(results))}
        print_text(f"\n{summarize_pack(matrix)}\n\n{_CLOSING.format(page=page, **runs)}")


@contextlib.contextmanager
def _agent(harness: str, folder: Path) -> Iterator[dict[str, object]]:
    """The template's script is the agent, or it is the model behind a real CLI."""
    if harness == "command":
        yield {"argv": [sys.executable, "{root}/agent.py"]}
        return
    from evx.plugins.testing import Read, Say, ScriptedModel

    answer = runpy.run_path(str(folder / "agent.py"))["answer"]
    os.environ[_KEY] = secrets.token_hex(16)  # Named, so that neither the user's key nor their login is touched.
    with ScriptedModel(
        lambda request: Say(answer(request.results[0])) if request.results else Read("README.md")
    ) as model:
        yield {"model": "scripted", "baseUrl": model.url, "apiKeyEnv": _KEY}
