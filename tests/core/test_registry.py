"""Outside packages, as an installer leaves them."""

import subprocess
import sys

from tests.support.study import verdicts
from tests.support.user import write_files

HELLO = """
from evx.core import Subcommand, hookimpl

@hookimpl
def evx_command():
    return Subcommand("Greet.", lambda arguments: print("hello", *arguments) or 0)
"""


def install(user, package, group, name, source):
    site = user.folder / "site"
    files = {
        f"{package}.py": source,
        f"{package}-1.0.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n",
        f"{package}-1.0.dist-info/entry_points.txt": f"[{group}]\n{name} = {package}\n",
    }
    write_files(site, files)
    user.env["PYTHONPATH"] = str(site)


def test_an_installed_command_joins_evx_at_once(user):
    assert user.error("hello")["code"] == "usage"
    install(user, "greeter", "evx.command", "hello", HELLO)

    assert user.run("hello", "you").stdout == "hello you\n"
    assert "Greet." in user.run("--help").stdout
    assert {"kind": "command", "name": "hello", "packages": ["greeter 1.0"], "problem": None} in user.json("plugins")[
        "plugins"
    ]
    install(user, "greeter", "evx.command", "howdy", HELLO)  # The same file, with the same size.
    assert user.run("howdy").stdout == "hello\n" and user.error("hello")["code"] == "usage"


def test_a_broken_plugin_is_named_and_stops_only_what_needs_it(user, study):
    install(user, "crashing", "evx.command", "crash", "raise RuntimeError('no driver')")
    install(user, "misspelt", "evx.command", "a-typo", HELLO.replace("evx_command", "evx_comand"))

    error = user.error("crash")
    assert error["code"] == "plugin_broken" and "crashing 1.0" in error["message"] and "no driver" in error["message"]
    assert "evx_comand" in user.error("a-typo")["message"]
    assert user.run("--help").stdout.count("Unavailable") == 2
    assert user.run("doctor").returncode == 1
    assert verdicts(study.run()) == {"passed", "failed"}


def test_a_redactor_that_does_not_load_stops_every_export(user, study):
    study.run()
    install(user, "quitter", "evx.redactor", "badges", "raise SystemExit(0)")

    error = user.error("export", study.output, "--output", "copy")

    assert error["code"] == "plugin_broken" and "quitter 1.0" in error["message"]
    assert not (user.folder / "copy").exists() and user.run("experiment", "validate", study.path).returncode == 0


def test_two_plugins_of_one_name_are_refused(user):
    install(user, "first", "evx.command", "hello", HELLO)
    install(user, "second", "evx.command", "hello", HELLO)

    error = user.error("hello")

    assert error["code"] == "plugin_duplicate" and "first 1.0" in error["message"] and "second 1.0" in error["message"]


def test_help_imports_no_heavy_library(user):
    script = "import sys; from evx.core.main import main; main(); print(*sys.modules, file=sys.stderr)"
    loaded = subprocess.run([sys.executable, "-c", script, "--help"], cwd=user.folder, capture_output=True, text=True)

    assert "pluggy" in loaded.stderr.split()
    assert not {"attrs", "cattrs", "httpx", "typer", "rich", "pydantic"} & set(loaded.stderr.split())
