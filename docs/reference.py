"""A MkDocs hook that writes the reference pages from the installed evx, so that they cannot drift from it."""

import importlib

from mkdocs.structure.files import File

from evx.core import registry
from evx.plugins.completion.helps import walk

PUBLIC = {  # What users import from, and the module that lists its names.
    "evx.core": "evx.core.api",
    "evx.plugins.suites": "evx.plugins.suites.api",
    "evx.plugins.judge": "evx.plugins.judge.api",
    "evx.plugins.packs.api": "evx.plugins.packs.api",
    "evx.plugins.testing": "evx.plugins.testing",
}


def commands():
    yield "# Commands"
    for path, text in walk():
        yield f"{'#' * (max(len(path), 1) + 1)} {' '.join(('evx', *path))}\n\n```text\n{text.strip()}\n```"


def plugins():
    yield "# Built-in plugins\n\n| Entry-point group | Names |\n|---|---|\n" + "\n".join(
        f"| `evx.{kind}` | {', '.join(f'`{name}`' for name in registry.names(kind))} |" for kind in registry.KINDS
    )


def python():
    yield "# Python"
    for package, module in PUBLIC.items():
        yield f"## {package}"
        yield from (f"::: {module}.{name}" for name in importlib.import_module(module).__all__)


def on_files(files, config):
    for page in (commands, plugins, python):
        files.append(File.generated(config, f"reference/{page.__name__}.md", content="\n\n".join(page())))
    return files
