"""The calls that were made against those that were expected. No model is asked."""

import collections
import json
from collections.abc import Sequence

from evx.verifiers.decisions.base import Eval, Result
from evx.verifiers.decisions.messages import Json
from evx.verifiers.decisions.sample import Sample


def _keys(sample: Sample, with_args: bool) -> tuple[list[str], list[str]]:
    """The made and the expected calls. One that is expected by its bare name matches any arguments."""
    expected = sample.expected_tool_calls or []

    def key(call: Json) -> str:
        bare = not with_args or call["args"] is None
        return str(call["name"]) if bare else f"{call['name']} {json.dumps(call['args'], sort_keys=True, default=str)}"

    wanted = [key(call) for call in expected]
    known = set(wanted)
    made = [
        call["name"] if key(call) not in known and call["name"] in known else key(call) for call in sample.tool_calls
    ]
    return made, wanted


def _common(made: Sequence[str], wanted: Sequence[str]) -> int:
    """The length of the longest common subsequence, with a row of the table held as the bits of one number."""
    places: dict[str, int] = collections.defaultdict(int)
    for at, key in enumerate(wanted):
        places[key] |= 1 << at
    row = 0
    for key in made:
        both = row | places[key]
        row = both & ~(both - (row << 1 | 1))
    return row.bit_count()


def _share(part: int, whole: int) -> float:
    return part / whole if whole else 0.0


def _names(keys: Sequence[str]) -> str:
    """Without the arguments, which may hold secrets."""
    return ", ".join(key.partition(" ")[0] for key in keys[:20]) + ", ..." * (len(keys) > 20) or "none"


class TrajectoryMatch(Eval):
    """Are the calls the expected ones? No model is asked."""

    category = "agent"
    requires = ("messages|tool_calls", "expected_tool_calls")
    asks = False
    settings = {"mode": ("strict", "unordered", "subset", "superset"), "match_args": bool}  # noqa: RUF012
    mode = "unordered"
    match_args = False

    def pose(self, sample: Sample) -> Result:
        made, wanted = _keys(sample, self.match_args)
        both = len({*made} & {*wanted})
        if self.mode == "strict":
            holds, score = made == wanted, _share(_common(made, wanted), len(wanted))
        elif self.mode == "unordered":
            holds, score = sorted(made) == sorted(wanted), _share(both, len({*made, *wanted}))
        else:
            whole = len({*made} if self.mode == "subset" else {*wanted})
            holds, score = both == whole, _share(both, whole)
        detail = f"{self.mode}: called {_names(made)}; expected {_names(wanted)}"
        passed = holds or ("threshold" in self.options and score >= self.threshold)
        return Result(self.name, 1.0 if holds else score, passed, None, detail)


class ToolCallF1(Eval):
    """F1 of the calls, with their arguments, against the expected ones. No model is asked."""

    category = "agent"
    requires = ("messages|tool_calls", "expected_tool_calls")
    asks = False

    def pose(self, sample: Sample) -> Result:
        made, wanted = map(set, _keys(sample, True))
        both = len(made & wanted)
        score = _share(2 * both, len(made) + len(wanted)) if made or wanted else 1.0
        detail = f"precision {_share(both, len(made)):.2f}, recall {_share(both, len(wanted)):.2f}"
        evidence = {"tp": both, "fp": len(made) - both, "fn": len(wanted) - both}
        return Result(self.name, score, score >= self.threshold, None, detail, evidence)
