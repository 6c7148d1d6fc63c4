"""The flags and help of `evx judge`. Each verb imports only what it needs."""

import json
from typing import Annotated, Any, Literal

import typer

from evx.core.errors import EvxError
from evx.core.kit.output import JsonFlag, share
from evx.core.kit.terminal import aligned, print_text
from evx.plugins.judge.printing import respond

Backend = Annotated[
    str | None,
    typer.Option(metavar="SPEC", help="local, jev, vercel, kev://HOST:PORT, a URL, laya, llm:MODEL or mock."),
]
Ignored = Annotated[str | None, typer.Option("--backend", hidden=True)]  # It may stand before any verb.
Evals = Annotated[
    list[str], typer.Option(help="Names and YAML files, with commas between. Options follow colons: pii:action=redact.")
]
Rows = Annotated[str, typer.Argument(help="A JSONL file, the folder of a run, or - for stdin.")]
One = Annotated[str, typer.Argument(help="A JSON file, or - for stdin.")]
Limit = Annotated[int | None, typer.Option(min=1, help="Read only this many rows.")]
Concurrency = Annotated[int, typer.Option(min=1, max=512, help="Rows that wait on a remote backend at once.")]
Quiet = Annotated[bool, typer.Option("--quiet", help="Show no progress.")]
Unmeasured = Literal["allow", "escalate", "block"] | None
OnError = Annotated[Unmeasured, typer.Option(help="The action for an errored eval. Default: escalate.")]
OnSkip = Annotated[Unmeasured, typer.Option(help="The action for an eval that lacks a field. Default: escalate.")]


def _share(help: str) -> Any:
    return typer.Option(parser=share, metavar="SHARE", help=help)


def _given(**options: Any) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}


def run(
    path: Rows,
    evals: Evals,
    out: Annotated[str | None, typer.Option(help="Write a line for each row. A stopped run goes on from it.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Keep the sound rows of a finished --out too.")] = False,
    limit: Limit = None,
    concurrency: Concurrency = 16,
    show_failures: Annotated[int, typer.Option(min=0, metavar="N", help="Show N rows for each eval.")] = 0,
    min_pass_rate: Annotated[float | None, _share("Exit 1 unless this share of the rows passes every eval.")] = None,
    quiet: Quiet = False,
    backend: Backend = None,
    as_json: JsonFlag = False,
) -> int:
    """Score a dataset. Exit 1 if a row is errored, or if no row passes."""
    from evx.plugins.judge import scoring

    options = _given(out=out, resume=resume, limit=limit, concurrency=concurrency, show_failures=show_failures)
    return scoring.run(path, ",".join(evals), as_json, quiet, min_pass_rate, backend=backend, **options)


def check(path: One, evals: Evals, backend: Backend = None, as_json: JsonFlag = False) -> int:
    from evx.plugins.judge import single

    return single.check(path, ",".join(evals), backend, as_json)


def gate(
    path: One,
    evals: Evals,
    on_error: OnError = None,
    on_skip: OnSkip = None,
    backend: Backend = None,
    as_json: JsonFlag = False,
) -> int:
    from evx.plugins.judge import single

    return single.gate(path, ",".join(evals), backend, as_json, **_given(on_error=on_error, on_skip=on_skip))


def hook(
    phase: Annotated[Literal["pre", "post"], typer.Argument(help="pre or post.")],
    evals: Evals,
    on_error: Annotated[
        Unmeasured, typer.Option(help="For an errored eval. Default: pre escalates, post blocks.")
    ] = None,
    on_skip: OnSkip = None,
    timeout: Annotated[float, typer.Option(min=0.1, max=3600, help="Refuse after this many seconds.")] = 50,
    backend: Backend = None,
    as_json: JsonFlag = False,
) -> int:
    """Read an event of Claude Code on stdin. Print ask or deny, or nothing so that its own rules decide."""
    from evx.plugins.judge import hooks

    return hooks.hook(phase, ",".join(evals), backend, as_json, timeout, **_given(on_error=on_error, on_skip=on_skip))


def calibrate(
    path: Rows,
    eval: Annotated[str, typer.Option(help="One name or YAML file.")],
    label: Annotated[str, typer.Option(help="The key of each row's label, such as label or meta.verdict.")],
    max_false_pass: Annotated[float, _share("The share of the bad rows that may pass.")] = 0.01,
    holdout: Annotated[float, _share("The share of the rows that only tests the choice.")] = 0.5,
    group: Annotated[str | None, typer.Option(help="The key of related rows, which stay on one side.")] = None,
    good: Annotated[list[str] | None, typer.Option(help="A further label that means good.")] = None,
    bad: Annotated[list[str] | None, typer.Option(help="A further label that means bad.")] = None,
    seed: Annotated[int, typer.Option(help="Of the split.")] = 0,
    limit: Limit = None,
    concurrency: Concurrency = 16,
    quiet: Quiet = False,
    backend: Backend = None,
    as_json: JsonFlag = False,
) -> int:
    import contextlib

    from evx.plugins.judge import calibration, scoring

    options = _given(max_false_pass=max_false_pass, holdout=holdout, group=group, good=good, bad=bad, seed=seed)
    with contextlib.closing(scoring.Progress(quiet)) as progress:
        found = calibration.calibrate(
            path, eval, label, backend, limit=limit, concurrency=concurrency, watch=progress.update, **options
        )
    for problem in found.figures["problems"]:
        print_text(problem, err=True)
    respond(found.to_dict(), found, as_json)
    return int(bool(found.summary.errored or found.figures["problems"]))


def list_evals(
    category: Annotated[str | None, typer.Option(help="agent, security or quality.")] = None,
    backend: Ignored = None,
    as_json: JsonFlag = False,
) -> None:
    from evx.plugins.judge.reference import listed

    rows = listed(category)
    respond(rows, aligned([[f"{row['category']}.{row['name']}", row["description"]] for row in rows]), as_json)


def describe(
    name: Annotated[str, typer.Argument(help="A name or a YAML file.")],
    backend: Ignored = None,
    as_json: JsonFlag = False,
) -> None:
    from evx.plugins.judge.reference import described

    print(json.dumps(described(name), indent=2))


def validate(
    paths: Annotated[list[str], typer.Argument(help="Files or folders.")],
    backend: Ignored = None,
    as_json: JsonFlag = False,
) -> int:
    from evx.plugins.judge.reference import validated
    from evx.verifiers.decisions.catalog import files_in

    found = [{"path": file, **validated(file)} for path in paths for file in files_in(path)]
    lines = []
    for each in found:
        lines.append(f"ok    {each['path']}: {each['name']}" if each["ok"] else f"FAIL  {each['error']}")
        lines += (f"      warning: {warning}" for warning in each.get("warnings", ()))
    respond(found, "\n".join(lines), as_json)
    return int(not all(each["ok"] for each in found))


def schema(backend: Ignored = None, as_json: JsonFlag = False) -> None:
    from evx.verifiers.decisions.schema import SCHEMA

    print(json.dumps(SCHEMA, indent=2))


def docs(
    llm: Annotated[bool, typer.Option("--llm", hidden=True)] = False, backend: Ignored = None, as_json: JsonFlag = False
) -> None:
    from evx.plugins.judge.reference import guide

    respond({"docs": guide()}, guide(), as_json)


def mcp(
    client: Annotated[str | None, typer.Argument(help="With --install: cursor, claude, vscode or all.")] = None,
    install: Annotated[
        bool, typer.Option("--install", help="Add the server to the client's file in this folder.")
    ] = False,
    backend: Backend = None,
    as_json: JsonFlag = False,
) -> None:
    if install:
        from evx.plugins.judge import installing

        written = installing.install(client and client.lower(), backend)
        respond({"written": written}, "\n".join(f"Wrote {path}" for path in written), as_json)
    elif client:
        raise EvxError(
            "usage", "A client is named only with --install.", fix=["evx", "judge", "mcp", "--install", client]
        )
    else:
        from evx.plugins.judge.server import serve

        serve(backend)


def bench(
    n: Annotated[int, typer.Option("--n", min=1, max=100_000, help="The number of rows.")] = 20,
    ragas: Annotated[bool, typer.Option("--ragas", help="Also run Ragas, which spends on a chat model.")] = False,
    model: Annotated[str, typer.Option(help="The model for Ragas, as it would follow llm:.")] = "gpt-4.1-mini",
    backend: Backend = None,
    as_json: JsonFlag = False,
) -> int:
    from evx.plugins.judge.bench import measured

    figures, text = measured(n, backend, model if ragas else None)
    respond(figures, text, as_json)
    return int(bool(figures["rows"]["errored"] or figures.get("ragas", {}).get("errors")))
