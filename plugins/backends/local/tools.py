"""Whether the right tools were called, from how well each tool's description fits the request."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from evx.plugins.backends.local.entailment import Entailment
from evx.plugins.backends.local.words import content, logistic, prose

OPTIONS = ("correct", "unnecessary", "missing", "wrong_tool")
WEIGHTS = (0.36, 1.15, 3.16, -2.28)  # For `features`. Fitted as those in support.py are.
_TOOLS_READ = 8


def features(model: Entailment, state: Mapping[str, Any]) -> dict[str, tuple[float, ...]]:
    """For the tools that were called, and those that share most words with the request."""
    request, called = prose(state["request"]), [each["tool"] for each in state["actions"]]
    about = dict.fromkeys(called, "") | {tool["name"]: tool["description"] for tool in state["tools"]}
    named = {name: re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).lower() for name in about}
    asked = {*content(request)}
    shared = {name: len(asked & {*content(f"{named[name]} {about[name]}")}) for name in about}
    names = list(dict.fromkeys([*called, *sorted(about, key=lambda name: -shared[name])[:_TOOLS_READ]]))
    purposes = [(about[name].partition(". ")[0][:300] or named[name]) for name in names]
    odds = model.odds([(request, f"The user wants to: {purpose}") for purpose in purposes])
    return {
        name: (each.against_all, math.log1p(shared[name]), _share(content(named[name]), asked), 1.0)
        for name, each in zip(names, odds, strict=True)
    }


def fitting(
    found: Mapping[str, Sequence[float]], called: Sequence[str], weights: Sequence[float] = WEIGHTS
) -> list[float]:
    """The probability of each of OPTIONS."""
    odds = {name: sum(weight * each for weight, each in zip(weights, own, strict=True)) for name, own in found.items()}
    rival = max((each for name, each in odds.items() if name not in called), default=-math.inf)
    if not called:
        return [1 - logistic(rival), 0.0, logistic(rival), 0.0]
    weakest = min(odds[name] for name in called)
    shares = [math.exp(min(each, 30)) for each in (weakest, 0, -math.inf, rival)]
    return [share / sum(shares) for share in shares]


def _share(words: Sequence[str], known: set[str]) -> float:
    return sum(word in known for word in words) / max(len(words), 1)
