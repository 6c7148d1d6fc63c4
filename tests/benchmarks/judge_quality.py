"""How often the backend `local` agrees with labels. Run as `python -m tests.benchmarks.judge_quality DATA [--fit]`.

It needs the extras `local` and `pii`, and DATA/labelled. A set that weights were fitted to is cross-validated: each
row is judged with weights that were fitted to the other nine tenths. `--fit` also prints the weights of all rows.
"""

import json
import random
import sys
from pathlib import Path

import numpy
from scipy import optimize

from evx.core.asking import open_backend
from evx.plugins.backends.local import support, tools
from evx.plugins.judge import PII, Sample, ToolChoice, evaluate_each
from evx.plugins.statistics.drops import wilson
from evx.verifiers.decisions.statements import sentences
from tests.benchmarks.timing import target

FOLDS = 10


def read(folder, name):
    rows = [json.loads(line) for line in (folder / f"{name}.jsonl").read_text().splitlines()]
    return [{key: row[key] for key in row.keys() - {"meta", "label"}} for row in rows], rows


def fitted(cases, log_odds, start):
    """Logistic regression with a weak pull of the weights towards zero."""

    def loss(weights):
        wrong = [-log_odds(found, weights) * (1 if good else -1) for found, good in cases]
        return numpy.logaddexp(0, wrong).sum() + 0.05 * numpy.square(weights[:-1]).sum()

    return optimize.minimize(loss, start, method="L-BFGS-B").x


def crossed(cases, rows, log_odds, passes, start):
    groups = sorted({row["meta"]["group"] for row in rows})
    folds = {group: n % FOLDS for n, group in enumerate(random.Random(0).sample(groups, len(groups)))}
    own = [folds[row["meta"]["group"]] for row in rows]
    weights = [
        fitted([c for c, fold in zip(cases, own, strict=True) if fold != n], log_odds, start) for n in range(FOLDS)
    ]
    if "--fit" in sys.argv:
        print("  weights:", fitted(cases, log_odds, start).round(2).tolist())
    return [passes(found, weights[fold]) for (found, _), fold in zip(cases, own, strict=True)]


def shown(name, passed, rows):
    """The shares of the failing rows that were caught, and of the passing rows that were flagged."""
    caught, flagged = (
        numpy.mean([not each for each, row in zip(passed, rows, strict=True) if row["label"] == label])
        for label in ("fail", "pass")
    )
    accuracy = round((caught + 1 - flagged) / 2, 9)
    low, high = wilson(accuracy * len(rows), len(rows))
    print(
        f"{name}: balanced {accuracy:.3f} ({low:.2f} to {high:.2f}), caught {caught:.1%}, flagged {flagged:.1%}",
        flush=True,
    )
    return accuracy, caught, flagged


def grounding(folder, local):
    def weighed(found, weights):
        return min(max(numpy.dot(signs.features, weights) for signs in windows) for windows in found)

    def passes(found, weights):
        return numpy.mean([max(signs.log_odds(weights) for signs in windows) >= 0 for windows in found]) >= 0.7

    samples, rows = read(folder, "grounded_begin")
    with local.inferring.held() as model:
        found = [support.signs(model, each["input"], each["contexts"], sentences(each["output"])) for each in samples]
    cases = [(each, row["label"] == "pass") for each, row in zip(found, rows, strict=True)]
    accuracy = shown("faithfulness, BEGIN, cross-validated", crossed(cases, rows, weighed, passes, [0.1] * 5), rows)[0]
    target("`local` on BEGIN", "0.85 balanced accuracy", f"{accuracy:.3f}", accuracy >= 0.85)
    samples, rows = read(folder, "grounded_halueval")
    shown("faithfulness, HaluEval", [*map(bool, evaluate_each(samples, "faithfulness", local))], rows)


def tool_choice(folder, local):
    def weighed(found, weights):
        right = numpy.clip(tools.fitting(*found, weights)[0], 1e-9, 1 - 1e-9)
        return numpy.log(right / (1 - right))

    samples, rows = read(folder, "tool_choice_bfcl")
    states = [ToolChoice().ask(Sample(each)).state for each in samples]
    with local.sorting.held() as model:
        found = [(tools.features(model, state), [each["tool"] for each in state["actions"]]) for state in states]
    cases = [(each, row["label"] == "pass") for each, row in zip(found, rows, strict=True)]
    passed = crossed(
        cases, rows, weighed, lambda each, weights: not numpy.argmax(tools.fitting(*each, weights)), [0.1] * 4
    )
    shown("tool_choice, BFCL, cross-validated", passed, rows)


def personal(folder, local):
    samples, rows = read(folder, "pii_presidio")
    for detector in ("patterns", "presidio"):
        passed = [*map(bool, evaluate_each(samples, PII(detector=detector), local))]
        _, caught, flagged = shown(f"pii, {detector}", passed, rows)
    goal = "85% of failing rows found, at most 10% of passing ones flagged"
    target("`pii` with Presidio and `local`", goal, f"{caught:.1%}, {flagged:.1%}", caught >= 0.85 and flagged <= 0.1)


if __name__ == "__main__":
    for part in (grounding, tool_choice, personal):
        if part.__name__ in sys.argv or not {"grounding", "tool_choice", "personal"} & {*sys.argv}:
            part(Path(sys.argv[1]) / "labelled", open_backend("local"))
