"""The names of a project's files. pytest imports this in every project, so it imports nothing."""

from pathlib import Path

CONFIG = "evx.config.py"
KEPT = ".evx/kept"
GROUP_FILES = ("eval_group.py", "eval-group.py")


def is_eval_file(path: str) -> bool:
    return path.lower().endswith((".eval.py", "/eval.py"))


def root_above(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if (each / CONFIG).is_file()), None)
