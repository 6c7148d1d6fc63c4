"""Evals as pytest items. pytest loads this in every project, so the rest of evx loads only when an eval is found."""

from __future__ import annotations

from pathlib import Path

import pytest

from evx.plugins.suites.layout import is_eval_file, root_above


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("evx", "evx eval suites")
    add = group.addoption
    add("--evx-experiment", action="append", metavar="ID", help="Run evals in this experiment, or folder of them.")
    add("--evx-attempts", type=int, metavar="N", help="Attempts at each eval.")
    add("--evx-budget", type=float, metavar="USD", help="For each experiment.")
    add("--evx-rerun", choices=("failed", "all"), help="Run these again in place of carrying them.")
    add("--evx-strict", action="store_true", help="A missed soft threshold fails its attempt.")


@pytest.hookimpl(wrapper=True)
def pytest_collect_file(file_path: Path, parent: pytest.Collector):  # type: ignore[no-untyped-def]
    """Ours is the only collector of an eval file, which pytest would also import when it is named as an argument."""
    found = yield
    if is_eval_file(str(file_path)) and (root := _root(file_path)):
        from evx.plugins.suites.pytest_items import EvalFile

        return [EvalFile.from_parent(parent, path=file_path, root=root)]
    return found


def pytest_ignore_collect(collection_path: Path, config: pytest.Config) -> bool | None:
    """Test files below `evals/` belong to workspaces, and are the agent's to run."""
    path = collection_path
    return True if path.suffix == ".py" and not is_eval_file(str(path)) and _root(path) else None


def _root(path: Path) -> Path | None:
    root = root_above(path.parent) if "evals" in path.parts else None
    return root.resolve() if root and path.is_relative_to(root / "evals") else None
