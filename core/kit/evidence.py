"""Checks every file that a record refers to against its hash."""

from evx.core import trees
from evx.core.errors import EvxError
from evx.core.record import Record


def verify_evidence(record: Record) -> int:
    """Returns the number of files checked. The error for a damaged one says whose it is."""
    run, store = record.run, record.store
    owners: dict[str, str] = {}
    folders = {task.files: f"the starting files of {task.id}" for task in run.plan.tasks}
    folders |= {each.overlay: f"the overlay of {each.id}" for each in run.plan.arms}
    folders |= {each.overlay: f"the overlay of the control {each.id}" for each in run.plan.controls}
    for trial in (*run.controls.values(), *(trial for tries in run.tries.values() for trial in tries)):
        for artifact in trial.artifacts:
            (folders if artifact.name == "changes.json" else owners).setdefault(
                artifact.sha256, f"{artifact.name} of {trial.id}"
            )
    owners |= {page.sha256: f"the page {page.url} of {arm.id}" for arm in run.plan.arms for page in arm.pages}
    owners |= {run.plan.treatment: "the treatment's phrases"} if run.plan.treatment else {}
    owner = ""
    try:
        for sha256, owner in folders.items():
            if sha256:
                files = [entry for entry in trees.load(sha256, store).entries if entry.kind == "file"]
                owners |= {sha256: owner} | {entry.content: f"{entry.path} in {owner}" for entry in files}
        for sha256, owner in owners.items():  # noqa: B007
            store.checked(sha256)
    except EvxError as error:
        raise EvxError(error.code, f"{error.message} It is {owner}.", fix="Get an undamaged copy of the run.") from None
    return len(owners)
