"""`evx suite debug`: the commands around an eval, in order. What could hold a secret or a path is opaque."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any
from urllib.parse import urlsplit

import typer

from evx.core.kit.output import JsonFlag, print_json
from evx.core.kit.redaction import Redaction
from evx.plugins.reports.panels import print_panels
from evx.plugins.suites import planning
from evx.plugins.suites.layers import Scope, Shell, Step, Template
from evx.plugins.suites.pairs import Options, Pair, Setup
from evx.plugins.suites.project import Project
from evx.plugins.suites.selection import select
from evx.plugins.suites.terminal import stdout_aside

Node = dict[str, Any]
_NAME = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_SAFE_IMAGE = re.compile(
    rf"(?:[a-z0-9.-]+(?::\d{{1,5}})?/)?{_NAME}(?:/{_NAME})*(?::\w[\w.-]{{0,127}})?(?:@sha256:[0-9a-f]{{64}})?", re.A
)
_URL = re.compile(r"(?i)\b[a-z][a-z0-9+.-]*://[^\s'\"]+")
_KINDS = {"docker": "image", "dockerfile": "dockerfile", "compose": "compose", "e2b": "template", "vercel": "snapshot"}


def debug(
    experiment: Annotated[str, typer.Argument(help="An experiment's id.")],
    eval: Annotated[str, typer.Argument(help="An eval's id, or the start of several.")],
    as_json: JsonFlag = False,
) -> None:
    with stdout_aside():
        project = Project.here()
        pairs = select(project, experiment, [eval], (), Options(), validated=False)
    pairs = [pair for pair in pairs if pair.eval.id == eval] or pairs
    experiments = [_experiment(list(own)) for _, own in itertools.groupby(pairs, lambda pair: pair.experiment_id)]
    experiments = Redaction().document(experiments)
    document = {"schema": "niceeval.debug-plan/v1", "experiments": experiments}
    print_json(document) if as_json else print_panels(_panels(experiments))


def _experiment(pairs: Sequence[Pair]) -> Node:
    setup = pairs[0].setup
    lanes: dict[object, list[tuple[Pair, int]]] = {}
    for number, pair in enumerate(pairs):
        for ordinal in range(1, pair.setup.attempts + 1):
            lanes.setdefault(planning.lane(pair.setup, number) or (pair, ordinal), []).append((pair, ordinal))
    return {
        "experimentId": setup.variant.id,
        "agent": setup.agent.name,
        "model": setup.experiment.model,
        "setup": _steps(setup, "experiment", "setup"),
        "lanes": [_lane(slots) for slots in lanes.values()],
        "teardown": _steps(setup, "experiment", "teardown"),
    }


def _lane(slots: Sequence[tuple[Pair, int]]) -> Node:
    setup = slots[0][0].setup
    template = {"owner": setup.owner, "provider": setup.template.provider, "locator": _locator(setup.template)}
    materialize = {"phase": "sandbox.materialize", "kind": _KINDS.get(setup.template.provider, "directory"), **template}
    finalize = {"phase": "sandbox.finalize", "kind": "runtime", "provider": setup.template.provider}
    return {
        "group": setup.band and setup.band.id,
        "shared": setup.shares,
        "beforeSlots": _steps(setup, "group", "setup") if setup.band else [],
        "physicalEnter": [materialize, *_steps(setup, "sandbox", "setup")],
        "slots": [
            {
                "evalId": pair.eval.id,
                "attempt": ordinal,
                "steps": [
                    *_steps(pair.setup, "eval", "setup"),
                    {"phase": "eval.test", "kind": "opaque"},
                    *_steps(pair.setup, "eval", "teardown"),
                ],
            }
            for pair, ordinal in slots
        ],
        "physicalExit": [*_steps(setup, "sandbox", "teardown"), finalize],
        "afterSlots": _steps(setup, "group", "teardown") if setup.band else [],
    }


def _steps(setup: Setup, scope: Scope, part: str) -> list[Node]:
    found = []
    for owner, plugin in setup.scope(scope)[:: 1 if part == "setup" else -1]:
        phase = "sandbox.prepare" if scope == "eval" and not plugin.name else f"{scope}.{part}"
        named = {"plugin": plugin.name, "revision": str(plugin.revision), "key": plugin.key} if plugin.name else {}
        found += [{"phase": phase, "owner": owner, **named, **_step(step)} for step in getattr(plugin, part)]
    return found or [{"phase": f"{scope}.{part}", "kind": "none"}]


def _step(step: Step) -> Node:
    if not isinstance(step, Shell):
        return {"kind": "opaque"}
    command = _URL.sub(lambda found: _bare(found[0]), step.text)
    return {"kind": "shell", "command": command, "env": sorted(step.env), "hasStdin": bool(step.stdin)}


def _locator(template: Template) -> Node:
    """Exact means only that this is the author's text. A tag can still move."""
    options, provider = template.options, template.provider
    if provider == "docker" and _SAFE_IMAGE.fullmatch(str(options.get("image"))):
        return {"kind": "exact", "value": options["image"]}
    if provider == "local" and template.dir is None:
        return {"kind": "exact", "value": "author-base-dir"}
    place = str(options.get("context") or options.get("file") or "")
    if re.match(r"(?i)(https?|git|ssh)://", place) and not options.get("dockerfile"):
        return {"kind": "exact" if _bare(place) == place else "redacted", "value": _bare(place)}
    return {"kind": "opaque"}


def _bare(url: str) -> str:
    """Without credentials, query and fragment."""
    scheme, _, rest = url.partition("://")
    try:
        parts = urlsplit(f"//{rest.rpartition('@')[2] if '@' in rest and ':' in rest.rpartition('@')[0] else rest}")
    except ValueError:
        return f"{scheme}://"
    return f"{scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _panels(experiments: Sequence[Node]) -> Iterator[tuple[str, str]]:
    count = sum(len(lane["slots"]) for each in experiments for lane in each["lanes"])
    yield "COMMAND PLAN", f"Candidate attempts: {count:,}. A run may carry some, or skip them. Nothing was run."
    for each in experiments:
        yield f"Experiment {each['experimentId']}", f"agent: {each['agent']}\nmodel: {each['model'] or 'its default'}"
        yield from map(_panel, each["setup"])
        for number, lane in enumerate(each["lanes"], 1):
            shared = (
                f"The group {lane['group']} shares one sandbox." if lane["group"] else "Its slots share one sandbox."
            )
            yield f"Lane {number}", shared if lane["shared"] else "One slot, in a sandbox of its own."
            yield from map(_panel, (*lane["beforeSlots"], *lane["physicalEnter"]))
            for slot in lane["slots"]:
                yield f"Slot {slot['evalId']}", f"attempt: {slot['attempt']}"
                yield from map(_panel, slot["steps"])
            yield from map(_panel, (*lane["physicalExit"], *lane["afterSlots"]))
        yield from map(_panel, each["teardown"])


def _panel(node: Node) -> tuple[str, str]:
    lines = [f"{key}: {node[key]}" for key in ("owner", "plugin", "revision", "key", "provider") if key in node]
    match node:
        case {"locator": locator}:
            lines += [f"kind: {node['kind']}", f"locator: {locator['kind'].title()} {locator.get('value', '')}".strip()]
        case {"kind": "shell", "command": command, "env": env}:
            lines += [f"env: {', '.join(env)} (values hidden)"] * bool(env) + ["stdin: hidden"] * node["hasStdin"]
            lines += ["Shell:", *(f"  {line}" for line in command.split("\n"))]
        case {"kind": kind}:
            lines.append(
                {"opaque": "Opaque: a function.", "none": "No command.", "runtime": "Decided at run time."}[kind]
            )
    return node["phase"], "\n".join(lines)
