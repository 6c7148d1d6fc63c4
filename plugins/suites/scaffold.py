"""`evx suite init`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from evx.core.errors import EvxError
from evx.core.kit.output import JsonFlag, print_json, print_text
from evx.core.store import replacing
from evx.plugins.suites.layout import CONFIG

_TEMPLATES = Path(__file__).with_name("templates")
_BEGIN, _END = b"<!-- evx suite: begin -->", b"<!-- evx suite: end -->"
_EXAMPLE = {"evals/example.eval.py": "eval.txt", "experiments/example.py": "experiment.txt"}


def init(
    example: Annotated[
        bool, typer.Option("--example", help="Add an eval, and an experiment that needs no key.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Make evals/ and evx.config.py here, and write or refresh evx's block in AGENTS.md and CLAUDE.md."""
    notes = {path.resolve(): path for path in (Path("CLAUDE.md"), Path("AGENTS.md")) if path.exists()}
    notes = notes or {Path("AGENTS.md").resolve(): Path("AGENTS.md")}
    guided = {real: _with_guidance(real) for real in notes}
    created = [f"{name}/" for name in ("evals", "experiments") if not Path(name).is_dir()]
    for name in created:
        Path(name).mkdir()
    for name, template in {CONFIG: "config.txt", **(_EXAMPLE if example else {})}.items():
        if not Path(name).exists():
            Path(name).write_bytes((_TEMPLATES / template).read_bytes())
            created.append(name)
    updated = []
    for real, content in guided.items():
        if not real.exists():
            real.write_bytes(content)
            created.append(str(notes[real]))
        elif real.read_bytes() != content:
            mode = real.stat().st_mode
            with replacing(real) as file:
                file.write(content)
            real.chmod(mode)
            updated.append(str(notes[real]))
    step = "evx suite run example" if Path("experiments/example.py").exists() else "evx suite init --example"
    lines = [*(f"Created {name}" for name in created), *(f"Updated {name}" for name in updated)] or [
        "Nothing to change."
    ]
    document = {"schema": "evx.suite-init/v1", "created": created, "updated": updated, "next": step}
    print_json(document) if as_json else print_text("\n".join([*lines, f"Next: {step}"]))


def _with_guidance(path: Path) -> bytes:
    """All else in the file stays as it is, byte for byte."""
    old = path.read_bytes() if path.exists() else b""
    if (
        old.count(_BEGIN) != old.count(_END)
        or old.count(_BEGIN) > 1
        or old.find(_END) < old.find(_BEGIN)
        or b"\0" in old
    ):
        message = f"{path} is not UTF-8, or does not have evx's two markers once each and in order."
        raise EvxError("guidance_damaged", message, fix=f"Remove the lines {_BEGIN.decode()} and {_END.decode()}.")
    newline = b"\r\n" if b"\r\n" in old else b"\n"
    block = newline.join([_BEGIN, *(_TEMPLATES / "guidance.md").read_bytes().splitlines(), _END])
    if _BEGIN in old:
        return re.sub(b"(?s)%s.*%s" % (_BEGIN, _END), lambda _: block, old)
    return old + newline * (0 if not old else 1 if old.endswith(b"\n") else 2) + block + newline
