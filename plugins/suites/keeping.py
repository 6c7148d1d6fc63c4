"""`--keep-sandbox`: a copy of an attempt's files, and for a container an image of it."""

import json
import shlex
import shutil
from pathlib import Path

from evx.core import registry
from evx.core.errors import EvxError, describe
from evx.core.kit.report import locator
from evx.core.launch import Stage
from evx.core.trial import Status
from evx.plugins.suites import notices, reads
from evx.plugins.suites.layout import KEPT
from evx.plugins.suites.pairs import Pair, Which


def wanted(which: Which | None, status: Status) -> bool:
    return which == "all" or (which == "failed" and status in (Status.FAILED, Status.ERRORED))


def keep(stage: Stage, pair: Pair, status: Status) -> None:
    """The home is left out of the copy: an agent's settings there may hold tokens."""
    name = locator(stage.run_id, stage.slot.id)
    target = Path(stage.plan.root, KEPT, name[1:])
    try:
        with reads.paused():
            target.mkdir(0o700, parents=True)
            shutil.copytree(stage.folder / "workspace", target / "workspace", symlinks=True)
            preserve = getattr(registry.get("sandbox", stage.arm.sandbox), "preserve", None)
            enter, remove = (preserve and preserve(stage, name[1:])) or (["cd", str(target / "workspace")], [])
            (target / "kept.json").write_text(
                json.dumps({"schema": "evx.kept/v1", "engine": remove[0] if remove else None})
            )
    except (OSError, EvxError) as error:
        notices.warn("keep_failed", f"The sandbox of {name} could not be kept: {describe(error)}")
        return
    about = {"locator": name, "evalId": pair.eval.id, "experimentId": pair.experiment_id, "attempt": stage.slot.repeat}
    where = {
        "provider": stage.arm.sandbox,
        "sandboxId": remove[-1] if remove else str(target),
        "enter": shlex.join(enter),
    }
    notices.tell({"event": "kept", **about, "verdict": str(status), **where})
