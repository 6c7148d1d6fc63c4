"""`evx doctor` and `evx plugins`."""

from collections.abc import Sequence

from evx.core.kit.output import JsonFlag, print_json, print_text
from evx.plugins.diagnostics.health import examine
from evx.plugins.diagnostics.inventory import inventory


def doctor(as_json: JsonFlag = False) -> int:
    """Check which agents and sandboxes can run here. Exits 1 if something installed is broken."""
    checks = examine()
    healthy = all(check.status != "broken" for check in checks)
    rows = []
    for check in checks:
        rows += [(check.status, check.name, check.detail)] + [("", "", f"Next: {check.fix}")] * bool(check.fix)
    print_json({"ok": healthy, "checks": checks}) if as_json else print_text(_table(rows))
    return 0 if healthy else 1


def plugins(as_json: JsonFlag = False) -> None:
    """List the installed plugins, with the package of each and the reason if one does not load."""
    found = inventory()
    rows = [(plugin.kind, plugin.name, plugin.problem or ", ".join(plugin.packages)) for plugin in found]
    print_json({"plugins": found}) if as_json else print_text(_table([("KIND", "NAME", "PACKAGE"), *rows]))


def _table(rows: Sequence[tuple[str, str, str]]) -> str:
    first, second = (max(len(row[column]) for row in rows) for column in (0, 1))
    return "\n".join(f"{row[0]:{first}}  {row[1]:{second}}  {row[2]}" for row in rows)
