"""Notes the order in which a run's trials ended, beside the record. A listener runs in the loop, so keep it quick."""

from evx.core import Listener, Update, hookimpl


def hear(update: Update) -> None:
    """The run is not redacted. Send ids and verdicts anywhere, but no reason, answer or evidence."""
    if update.kind == "trial_ended" and update.slot and update.folder:
        with (update.folder / "myplugin.log").open("a") as log:
            print(update.slot.id, update.run.trial(update.slot.id).status, file=log)


@hookimpl
def evx_listener() -> Listener:
    return hear
