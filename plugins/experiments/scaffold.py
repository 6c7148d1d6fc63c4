"""Writes a new experiment from a template."""

from pathlib import Path

from evx.core.kit.folders import refuse_filled

TEMPLATES = Path(__file__).with_name("templates")


def scaffold(folder: Path, template: str) -> list[str]:
    """Returns the files written, relative to the folder."""
    refuse_filled(folder)
    written = []
    for layer in (TEMPLATES / "common", TEMPLATES / template):
        for source in layer.rglob("*"):
            if source.is_file() and "__pycache__" not in source.parts:
                name = source.relative_to(layer)
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(source.read_bytes())
                written.append(name.as_posix())
    return sorted(written)
