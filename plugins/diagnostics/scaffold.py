"""`evx plugins new`. The templates are working plugins named `myplugin`, so that the linters check them too."""

import re
from pathlib import Path
from typing import Annotated

import typer

from evx.core import __version__, registry
from evx.core.errors import EvxError, suggestion
from evx.core.kit.folders import refuse_filled
from evx.core.kit.output import JsonFlag, respond

TEMPLATES = Path(__file__).with_name("templates")
_NAME = "[a-z][a-z0-9]*(-[a-z0-9]+)*"
_COMPANIONS = {"job": "command"}  # A job needs something to start it.
_PROJECT = """\
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "evx-myplugin"
version = "0.1.0"
description = "The {kind} myplugin for evx."
readme = "README.md"
requires-python = ">=3.11"
dependencies = ["evals-ax>={version}"]
{entry_points}
[tool.mypy]
strict = true
files = ["src", "tests"]
"""
_README = """\
# evx-myplugin

The {kind} `myplugin` for evx. Install it into the environment that has evx:

```sh
pip install -e .
evx plugins
pytest
```

{use}

The plugin is in `src/evx_myplugin`. Its tests run evx's conformance kit for a {kind}; keep them passing as you
change it. `mypy` checks both folders.
"""
_USES = {
    "backend": "Ask it with `evx judge --backend myplugin`.",
    "command": "Run it with `evx myplugin`.",
    "executor": "Choose it for a run with `--executor myplugin`.",
    "harness": 'Name it in a manifest: `"agent": {"harness": "myplugin"}`.',
    "job": "Start a run of it with `evx myplugin --output FOLDER`.",
    "listener": "Once installed, it hears every run.",
    "redactor": "Once installed, it takes part in every export, page and upload.",
    "sandbox": 'Name it in a manifest: `"execution": {"kind": "myplugin"}`.',
    "surface": "Declare it in a pack: `surfaces: {custom: {myplugin: {options: {program: NAME}}}}`.",
    "target": "Name it in place of a pack's file: `evx pack review --pack myplugin`.",
    "verifier": 'Name it in a manifest: `"verifier": {"plugin": "myplugin", "options": {"file": "a", "text": "b"}}`.',
}


def new(
    kind: Annotated[str, typer.Argument(help=f"One of: {', '.join(_USES)}.")],
    name: Annotated[str, typer.Argument(help="What users will type, such as my-agent.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A new folder. Default: evx-NAME.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a package with a working plugin, its entry point, and tests that run the conformance kit."""
    kind, folder = kind.strip().lower().removeprefix("evx."), output or Path(f"evx-{name}")
    _refuse_bad(kind, name, folder)
    files = {_renamed(path, name): _renamed(text, name) for path, text in sorted(_files(kind).items())}
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, "utf-8")
    words = f"Wrote the {kind} {name} to {folder}.\nNext, in that folder: pip install -e . && pytest"
    respond({"kind": kind, "name": name, "folder": str(folder), "files": list(files)}, words, as_json)


def _refuse_bad(kind: str, name: str, folder: Path) -> None:
    if kind not in _USES:
        raise EvxError("usage", f'"{kind}" is not a kind of plugin. {suggestion(kind, _USES)}')
    if len(name) > 60 or not re.fullmatch(_NAME, name):
        message = f'"{name[:80]}" cannot be a name. Use up to 60 small letters, digits and dashes, a letter first.'
        raise EvxError("usage", message)
    for each in _kinds(kind):
        if packages := registry.packages(each, name):
            raise EvxError("plugin_duplicate", f'{packages[0]} already has the {each} "{name}".', fix="Choose another.")
    refuse_filled(folder)


def _kinds(kind: str) -> list[str]:
    return list(filter(None, (kind, _COMPANIONS.get(kind))))


def _files(kind: str) -> dict[str, str]:
    points = "".join(f'\n[project.entry-points."evx.{each}"]\nmyplugin = "evx_myplugin"\n' for each in _kinds(kind))
    files = {
        "pyproject.toml": _PROJECT.format(kind=kind, version=__version__, entry_points=points),
        "README.md": _README.format(kind=kind, use=_USES[kind]),
        "src/evx_myplugin/py.typed": "",
    }
    for source in (path for path in (TEMPLATES / kind).iterdir() if path.is_file()):
        place = "tests/test_evx_myplugin.py" if source.name == "checks.py" else f"src/evx_myplugin/{source.name}"
        files[place] = source.read_text("utf-8")
    return files


def _renamed(text: str, name: str) -> str:
    spelt = {"evx_myplugin": f"evx_{name.replace('-', '_')}", "MyPlugin": name.title().replace("-", "")}
    return re.sub("evx_myplugin|MyPlugin|myplugin", lambda found: spelt.get(found[0], name), text)
