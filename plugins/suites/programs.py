"""What can be told of a program without running it."""

import hashlib
import importlib.metadata
import re
from pathlib import Path

OTHER_CODE = re.compile(r"\.([cm]?[jt]s|rb)$")
_WRITES = re.compile(r">\s*[\"'$./\w]|[\"'][aw]b?\+?[\"']|\bwrite|\bappend|\btee\b")
_WHOLE_BYTES = 4 << 20  # A larger installed program is told by its size and its two ends.


def mentioned(path: str) -> set[str]:
    """Words of a script that could name a file which it reads."""
    with open(path, "rb") as file:
        text = file.read(1 << 20).decode(errors="replace")
    if not (text.startswith("#!") or path.endswith((".py", ".sh", ".bash")) or OTHER_CODE.search(path)):
        return set()
    parts = (
        _WRITES.split(line)[0] if ">" in line else "" if _WRITES.search(line) else line for line in text.splitlines()
    )
    names = {word for part in parts for word in re.findall(r"[\w./-]+", part) if "." in word.strip(".") or "./" in word}
    return names | {f"{name}.js" for name in names if name.startswith(".")}


def installed(program: str) -> tuple[str, list[str]]:
    """A stamp of a program, and the modules that it runs if it is a Python package's command."""
    real = Path(program).resolve()
    for site in real.parent.parent.glob("lib/python*/site-packages"):
        for each in importlib.metadata.distributions(path=[str(site)]):
            if entries := each.entry_points.select(group="console_scripts", name=real.name):
                return f"{each.name} {each.version}", [entry.module for entry in entries]
    with real.open("rb") as file:
        start = file.read(_WHOLE_BYTES)
        file.seek(max(len(start), real.stat().st_size - _WHOLE_BYTES))
        stamp = hashlib.sha256(start + file.read()).hexdigest()
    package = next((each / "package.json" for each in real.parents[:4] if (each / "package.json").is_file()), None)
    return f"{stamp} {real.stat().st_size} {package and package.read_text(errors='replace')}", []
