"""`evx pack run` and `evx pack exec-plan`."""

import os
import shlex
from pathlib import Path
from typing import Annotated, Any

import attrs
import typer

from evx.core.documents import refuse_existing
from evx.core.errors import EvxError
from evx.core.kit import credentials
from evx.core.kit.executors import ExecutorOption, RateOption
from evx.core.kit.output import JsonFlag, print_text, respond
from evx.core.kit.pack import digest
from evx.core.plan import Arm
from evx.core.record import Record
from evx.core.trial import Ending, Status
from evx.plugins.account import saving as account
from evx.plugins.packs import environment, handoff, job, matrix, planning, report, reset
from evx.plugins.packs import options as flag
from evx.plugins.packs.ledger import Ledger, ledgers_in
from evx.plugins.packs.loading import PackFile
from evx.plugins.packs.results import Snapshot
from evx.plugins.packs.scoring import conclude
from evx.plugins.packs.summary import summarize
from evx.plugins.reports import statics


def run(
    pack: flag.Pack,
    output: Annotated[
        Path, typer.Option("--output", "--run-dir", "-o", help="A new folder, or that of a run to finish.")
    ],
    surface: flag.Surfaces = None,
    harness: flag.Harnesses = None,
    model: flag.Models = None,
    profile: flag.Profiles = None,
    effort: flag.Effort = None,
    task: flag.Tasks = None,
    attempts: flag.Attempts = 1,
    min_pass_rate: flag.Rate = None,
    concurrency: flag.Concurrency = 4,
    trials_per_minute: RateOption = None,
    executor: ExecutorOption = None,
    execution_mode: flag.Mode = "task",
    invoke_timeout: flag.Timeout = 900,
    first_action_timeout: flag.FirstAction = 0,
    invoke_retries: flag.Retries = 1,
    run_batch_id: flag.Batch = None,
    budget: flag.Budget = None,
    price: flag.Prices = None,
    sandbox: flag.Sandbox = "confined",
    allow_host: flag.Hosts = None,
    show_path: flag.Paths = None,
    model_url: flag.BaseUrl = None,
    api_key_env: flag.KeyEnv = None,
    agent_command: flag.AgentCommand = None,
    agent_env: flag.AgentEnv = None,
    scripted: flag.Scripted = False,
    skip_review: flag.SkipReview = False,
    skip_qualify: Annotated[
        bool, typer.Option("--skip-qualify", help="Do not try the reference solutions first.")
    ] = False,
    skip_reset: Annotated[bool, typer.Option("--skip-reset", help="Leave what the run made in place.")] = False,
    html: Annotated[Path | None, typer.Option(help="The report, as one file. Default: in the run's folder.")] = None,
    findings: statics.Findings = None,
    project: account.Project = None,
    local_only: account.LocalOnly = False,
    origin: account.ApiOrigin = None,
    timeout: account.Timeout = account.TIMEOUT_SECONDS,
    as_json: JsonFlag = False,
) -> int:
    """Check, run the matrix, verify, report and clean up. The same command finishes a run that was cut short."""
    least, chosen = flag.rate(min_pass_rate), _matrix(locals() | {"surface": surface or ["all"]})
    found = statics.read(findings or ())
    saver = account.saving(local_only, project, origin, timeout)  # First, so that no .env chooses the account.
    file = flag.opened(pack, gated=not skip_review)
    if (output / "run.json").is_file():
        record, versions = _unchanged(Record.open(output), file, chosen), None
    else:
        record, versions = job.draft(file, chosen, output, least, qualified=not skip_qualify)
    with saver.running():
        saver.register(record)
        job.finish(record, versions)
    snapshot = job.snapshot_of(record.run)
    snapshot = attrs.evolve(snapshot, min_pass_rate=snapshot.min_pass_rate if least is None else least)
    redaction = credentials.redaction(file.pack, output)
    result, files = report.publish(report.with_record(snapshot, record, found), redaction, html or output / report.PAGE)
    job.note_claims(record)
    removals, note = [], f"To delete what the run made: {_reset_command(file, output)}"
    if _awaits_readback(snapshot):
        note = f"Nothing was deleted, so that `evx regrade {output}` can read it back again. {note}"
    elif not skip_reset:
        removals = redaction.document(reset.reset(file.pack, reset.everything([Ledger.of(output)])))
        note = f"Cleanup: {reset.summarize(removals)}"
    document = attrs.asdict(result, recurse=False) | {"output": str(output), **files, "cleanup": removals}
    document["cloud"] = saver.save()
    respond(document, f"{summarize(result)}\n\n{note}\nReport: {files['html']}{saver.note}", as_json)
    return int(not result.gate.passed)


def exec_plan(
    pack: flag.Pack,
    invoke: Annotated[bool, typer.Option("--invoke", help="Start the agents. Without it, only write prompts.")] = False,
    run_dir: Annotated[Path, typer.Option("--run-dir", help="The folder for prompts and results.")] = Path("results"),
    surface: flag.Surfaces = None,
    harness: flag.Harnesses = None,
    model: flag.Models = None,
    profile: flag.Profiles = None,
    effort: flag.Effort = None,
    task: flag.Tasks = None,
    attempts: flag.Attempts = 1,
    trial: Annotated[
        int | None, typer.Option("--trial", min=1, help="A number that labels the records' batch.")
    ] = None,
    concurrency: flag.Concurrency = 4,
    trials_per_minute: RateOption = None,
    executor: ExecutorOption = None,
    execution_mode: flag.Mode = "cell",
    invoke_timeout: flag.Timeout = 900,
    first_action_timeout: flag.FirstAction = 0,
    invoke_retries: flag.Retries = 1,
    run_batch_id: flag.Batch = None,
    budget: flag.Budget = None,
    price: flag.Prices = None,
    sandbox: flag.Sandbox = "confined",
    allow_host: flag.Hosts = None,
    show_path: flag.Paths = None,
    model_url: flag.BaseUrl = None,
    api_key_env: flag.KeyEnv = None,
    agent_command: flag.AgentCommand = None,
    agent_env: flag.AgentEnv = None,
    scripted: flag.Scripted = False,
    skip_review: flag.SkipReview = False,
    skip_reset: Annotated[bool, typer.Option("--skip-reset", help="Do not print how to clean up.")] = False,
    reclaim: Annotated[
        bool, typer.Option("--reclaim", help="First delete what earlier runs in this folder made.")
    ] = False,
    as_json: JsonFlag = False,
) -> int:
    """Write a prompt for each attempt, or with --invoke run the agents. Verify next, and only then reset."""
    chosen = _matrix(locals() | {"run_batch_id": run_batch_id or (trial and f"t{trial}")})
    file = flag.opened(pack, gated=not skip_review)
    if reclaim:
        environment.require(file.pack)
        removals = reset.reset(file.pack, reset.everything(job.with_claims(ledgers_in(run_dir)), file.pack.name))
        print_text(credentials.redaction(file.pack).prose(reset.summarize(removals)), err=True)
    about: dict[str, Any] = {}
    if invoke:
        folder = job.next_record(run_dir)
        job.note_claims(record := job.finish(*job.draft(file, chosen, folder)))
        written = handoff.export(record, run_dir)
        result = credentials.redaction(file.pack, folder).document(conclude(job.snapshot_of(record.run)))
        blocked, text = list(result.blocked), summarize(result)
        about = {"record": str(folder), "scripted": result.scripted, "counts": result.counts, "trials": result.trials}
        ran = bool(result.counts[Status.PASSED] + result.counts[Status.FAILED])
    else:
        written, blocked = handoff.write_prompts(file.pack, chosen, harness or (), run_dir)
        lines = [f"{each.prompt}  ->  {each.results}" for each in written]
        lines += [f"Blocked: {cell.surface} ({cell.blocked}): {cell.reason}" for cell in blocked]
        ran, text = (
            bool(written),
            "\n".join(["Give each prompt to a fresh agent, which writes the file beside it.", *lines]),
        )
    verify = ["evx", "pack", "verify-generated", "--pack", file.argument, "--results", str(run_dir)]
    text += f"\n\nVerify: {shlex.join(verify)}"
    text += "" if skip_reset else f"\nThen clean up: {_reset_command(file, run_dir)}"
    respond(
        {"invoked": invoke, "runDir": str(run_dir), "attempts": written, "blocked": blocked, **about}, text, as_json
    )
    return int(not ran and (bool(written) or any(not cell.expected for cell in blocked)))


def _matrix(given: dict[str, Any]) -> matrix.Matrix:
    """From the flags that both commands take."""
    try:
        words = shlex.split(given["agent_command"] or "")
    except ValueError as error:
        raise EvxError("usage", f"--agent-command cannot be read: {error}.") from None
    shown = {"hosts": given["allow_host"], "paths": [str(path.absolute()) for path in given["show_path"] or ()]}
    agent = Arm(
        id="",
        harness="",
        argv=tuple(os.path.abspath(word) if os.path.isfile(word) else word for word in words),
        env=tuple(given["agent_env"] or ()),
        base_url=given["model_url"],
        api_key_env=given["api_key_env"],
        scripted=given["scripted"],
        sandbox=given["sandbox"].lower(),
        sandbox_options={key: value for key, value in shown.items() if value},
    )
    return matrix.Matrix(
        surfaces=given["surface"] or ["api"],
        tasks=given["task"] or [],
        harnesses=given["harness"] or ["command" if words else "claude-code"],
        profiles=given["profile"] or ["medium"],
        models=given["model"] or [],
        effort=given["effort"],
        attempts=given["attempts"],
        mode=given["execution_mode"],
        concurrency=given["concurrency"],
        trials_per_minute=given["trials_per_minute"],
        timeout_seconds=given["invoke_timeout"],
        first_action_seconds=given["first_action_timeout"],
        retries=given["invoke_retries"],
        batch=given["run_batch_id"],
        budget_usd=given["budget"],
        prices=flag.prices(given["price"] or ()),
        agent=agent,
    )


def _unchanged(record: Record, file: PackFile, chosen: matrix.Matrix) -> Record:
    """Trials of two designs are never mixed."""
    if record.run.plan.job != "pack":
        refuse_existing(record.folder)
    source, pack = planning.source_of(record.run.plan)
    differs = [key for key, value in planning.chosen(chosen).items() if source.matrix.get(key) != value]
    if differs := ["pack"] * (digest(pack) != digest(file.pack)) + differs:
        message = f"{record.folder} holds a run that differs in: {', '.join(differs)}."
        raise EvxError("output_exists", message, fix="Repeat its command to finish it, or name a new output folder.")
    return record


def _awaits_readback(snapshot: Snapshot) -> bool:
    """Whether an agent's finished work could not be read back, which a later try still may."""
    finished = (attempt for attempt in snapshot.runs if attempt.ending == Ending.FINISHED)
    return any(
        oracle.type == "unmeasured"
        for attempt in finished
        for outcome in attempt.outcomes
        for oracle in outcome.oracle_results
    )


def _reset_command(file: PackFile, folder: Path) -> str:
    return shlex.join(["evx", "pack", "reset", "--pack", file.argument, "--run-dir", str(folder)])
