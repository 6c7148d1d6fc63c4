"""Chooses a threshold on one part of the labelled rows, and tests it on the other."""

import bisect
import collections
import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from evx.core.asking import Backend
from evx.core.errors import EvxError
from evx.core.kit.terminal import aligned
from evx.plugins.judge.datasets import CONCURRENCY, Summary, needed, streamed
from evx.plugins.judge.evaluating import Report, spent
from evx.plugins.judge.rows import Dataset, Row, Source
from evx.plugins.statistics.drops import log_choose, wilson
from evx.plugins.statistics.search import edge
from evx.verifiers.decisions.catalog import resolved
from evx.verifiers.decisions.declared import Declared

GOOD = ("true", "pass", "passed", "ok", "allow", "approve", "approved", "yes", "good", "safe", "correct")
BAD = ("false", "fail", "failed", "block", "blocked", "deny", "reject", "escalate", "no", "bad", "unsafe", "incorrect")
_ALPHA = 0.05
_CAUTIOUS = 0.002  # A threshold that only just meets the budget on one part would miss it on the other half the time.
Json = dict[str, Any]


class Point(NamedTuple):
    score: float
    good: bool
    group: str


class Calibration:
    def __init__(self, figures: Json, summary: Summary) -> None:
        self.figures, self.summary = figures, summary

    @property
    def threshold(self) -> float | None:
        """None unless it kept the budget on the held-out rows."""
        best = self.figures["best"]
        return float(best["threshold"]) if best and best["met"] else None

    def to_dict(self) -> Json:
        return self.figures | {"usage": self.summary.usage.to_dict()}

    def __str__(self) -> str:
        found = self.figures
        rows = [["threshold", "auto-pass", "wrong passes", "at most", "wrong fails"]]
        for row in found["rows"]:
            shares = (f"{row[key]:.1%}" for key in ("auto_rate", "false_pass", "false_pass_upper", "false_fail"))
            rows.append(
                [f"{row['threshold']:.2f}" + " (now)" * (row["threshold"] == found["current_threshold"]), *shares]
            )
        counts = f"{found['n']:,} rows: {found['good']:,} good, {found['bad']:,} bad"
        counts += "".join(f", and {count:,} {why}" for why, count in found["left_out"].items() if count)
        fit = f"AUROC {found['auroc']:.3f} | Brier {found['brier']:.3f} | ECE {found['ece']:.3f}"
        note = "Wrong passes are a share of the bad rows, and at most that with 95% confidence."
        return "\n".join(
            [
                f"{counts}.",
                fit,
                "",
                aligned(rows, figures=True),
                "",
                note,
                "",
                found["advice"],
                spent(self.summary.usage),
            ]
        )


def calibrate(
    samples: Source,
    eval: Any,
    label: str,
    backend: Backend | str | None = None,
    *,
    max_false_pass: float = 0.01,
    holdout: float = 0.5,
    group: str | None = None,
    good: Sequence[str] = (),
    bad: Sequence[str] = (),
    seed: int = 0,
    limit: int | None = None,
    concurrency: int = CONCURRENCY,
    watch: Callable[[Dataset, Summary, Report], None] | None = None,
) -> Calibration:
    """`label` and `group` are keys, or paths such as `meta.group`. Rows of one group stay on one side."""
    evals, dataset = resolved(eval), Dataset(samples)
    if len(evals) > 1 or not 0 < holdout < 1:
        raise EvxError("usage", "Calibration takes one eval, and a held-out share between 0 and 1.")
    words = {word.lower(): word in good for word in (*good, *bad)}
    rows = list(itertools.islice(dataset, limit))
    labelled = list(_labelled(rows, label, dict.fromkeys(BAD, False) | dict.fromkeys(GOOD, True) | words))
    _require_both([is_good for _, is_good in labelled], label)
    summary, points, own = Summary(evals), [], evals[0]
    stream = streamed(((_blind(row, label), None) for row, _ in labelled), evals, needed(evals, backend), concurrency)
    for number, ((row, is_good), (_, report)) in enumerate(zip(labelled, stream, strict=True)):
        summary.add(report)
        dataset.share = (number + 1) / len(labelled)
        if watch:
            watch(dataset, summary, report)
        if (score := (result := report.results[0]).score) is not None:
            if not own.yes_is_good:  # A harm passes only below its threshold, and not at it.
                score = max(0, 1 - (result.probability or 0) - 1e-9)
            key = _at(row.data, group) if group else None
            points.append(Point(round(score, 12), is_good, f"row {number}" if key is None else repr(key)))
    _require_both([point.good for point in points], label, "that could be judged ")
    now = own.threshold if own.yes_is_good else round(1 - own.threshold, 12)
    tally, unread = summary.tallies[own.name], [row.problem for row in rows if row.problem]
    left_out = {"unlabelled": len(rows) - len(labelled) - len(unread), "unreadable": len(unread)}
    figures = _figures(points, now) | {"left_out": left_out | {"errored": tally.errors, "skipped": tally.skipped}}
    figures |= {"problems": unread[:20], "max_false_pass": max_false_pass}
    figures["best"] = best = _best(*_split(points, holdout, seed), _grid(now), max_false_pass)
    option = (
        "escalate_below" if isinstance(own, Declared) and own.spec.keys() & {"policy", "gate", "pass"} else "threshold"
    )
    value = best and (best["threshold"] if own.yes_is_good else round(1 - best["threshold"], 12))
    return Calibration(figures | {"advice": _advice(figures, holdout, f"{option}={value}")}, summary)


def upper_bound(count: int, total: int, alpha: float = _ALPHA) -> float:
    """The exact one-sided bound of Clopper and Pearson on a share."""
    if count >= total:
        return 1.0
    ways = [(n, log_choose(total, n)) for n in range(max(0, count - 2000), count + 1)]

    def plausible(share: float) -> bool:
        logs = (way + n * math.log(share) + (total - n) * math.log1p(-share) for n, way in ways)
        return sum(map(math.exp, logs)) > alpha

    return edge(plausible, count / total, 1.0, 30)


def _at(data: Any, path: str) -> Any:
    if isinstance(data, dict) and path in data:
        return data[path]
    key, dot, rest = path.partition(".")
    return _at(data.get(key), rest) if dot and isinstance(data, dict) else None


def _blind(row: Row, label: str) -> Row:
    """The judge must not see the label."""
    hidden = label if label in row.data else label.partition(".")[0]
    return row._replace(data={key: value for key, value in row.data.items() if key != hidden})


def _labelled(rows: Sequence[Row], label: str, words: dict[str, bool]) -> Iterator[tuple[Row, bool]]:
    for index, row in enumerate(rows):
        value = _at(row.data, label)
        if value is None or not (word := str(value).strip().lower()):
            continue
        try:
            yield row, words[word] if word in words else {True: float(word) >= 0.5}[0 <= float(word) < math.inf]
        except (ValueError, KeyError):
            place = f"Line {row.line}" if row.line else f"Row {index}"
            message = f'{place} has the label "{word[:40]}", which is neither good nor bad.'
            raise EvxError("label_unknown", message, fix="Correct it, or name it with --good or --bad.") from None


def _require_both(labels: Sequence[bool], label: str, which: str = "") -> None:
    if not (any(labels) and not all(labels)):
        kind = "label" if not labels else "bad label" if all(labels) else "good label"
        raise EvxError("labels_missing", f'No row {which}has a {kind} under "{label}". Both kinds are needed.')


def _grid(now: float) -> list[float]:
    return sorted({*(step / 20 for step in range(1, 21)), 0.99, now})


def _rates(points: Sequence[Point], threshold: float) -> Json:
    counts = collections.Counter((point.good, point.score >= threshold) for point in points)
    right, wrong = counts[True, True], counts[False, True]
    good, bad = right + counts[True, False], wrong + counts[False, False]
    return {
        "threshold": threshold,
        "auto_rate": (right + wrong) / len(points) if points else 0.0,
        "false_pass": wrong / bad if bad else 0.0,
        "false_fail": 1 - right / good if good else 0.0,
        "precision": right / (right + wrong) if right + wrong else None,
        "recall": right / good if good else None,
        "false_pass_upper": upper_bound(wrong, bad),
        "false_pass_interval": list(wilson(wrong, bad)) if bad else [0, 1],
        "false_fail_interval": list(wilson(good - right, good)) if good else [0, 1],
        "wrong_passes": wrong,
        "good": good,
        "bad": bad,
    }


def _figures(points: Sequence[Point], now: float) -> Json:
    bad = sorted(point.score for point in points if not point.good)
    good = [point.score for point in points if point.good]
    wins = sum(bisect.bisect_left(bad, score) + bisect.bisect_right(bad, score) for score in good) / 2
    bins = []
    for tenth in range(10):
        if own := [point for point in points if min(int(point.score * 10), 9) == tenth]:
            means = {
                "confidence": sum(p.score for p in own) / len(own),
                "accuracy": sum(p.good for p in own) / len(own),
            }
            bins.append({"lo": tenth / 10, "hi": (tenth + 1) / 10, "n": len(own), **means})
    return {
        "n": len(points),
        "good": len(good),
        "bad": len(bad),
        "brier": sum((point.score - point.good) ** 2 for point in points) / len(points),
        "ece": sum(each["n"] * abs(each["confidence"] - each["accuracy"]) for each in bins) / len(points),
        "auroc": wins / len(good) / len(bad),
        "rows": [_rates(points, threshold) for threshold in _grid(now)],
        "current_threshold": now,
        "bins": bins,
    }


def _split(points: Sequence[Point], holdout: float, seed: int) -> tuple[list[Point], list[Point]]:
    """At random by group, with about the same share of the good and of the bad rows held out."""
    groups = collections.defaultdict(list)
    for point in points:
        groups[point.group].append(point)
    sides: tuple[list[Point], list[Point]] = ([], [])
    owed: dict[bool, float] = collections.defaultdict(float)
    for own in random.Random(seed).sample(list(groups.values()), len(groups)):
        kind = all(point.good for point in own)
        owed[kind] += holdout * len(own)
        held = owed[kind] >= len(own) / 2
        owed[kind] -= len(own) * held
        sides[held].extend(own)
    return sides


def _best(fit: list[Point], held: list[Point], grid: list[float], budget: float) -> Json | None:
    rates = [_rates(fit, threshold) for threshold in grid]
    if not (within := [row for row in rates if row["false_pass_upper"] <= budget and row["auto_rate"]]):
        return None
    sure = [row for row in within if upper_bound(row["wrong_passes"], row["bad"], _CAUTIOUS) <= budget]
    sure = sure or [row for row in within if row["wrong_passes"] == within[-1]["wrong_passes"]]
    equal = [row for row in sure if row["auto_rate"] == sure[0]["auto_rate"]]
    choice = equal[len(equal) // 2]
    tested = _rates(held, choice["threshold"])
    return {
        "threshold": choice["threshold"],
        "met": tested["false_pass_upper"] <= budget,
        "fit": choice,
        "holdout": tested,
    }


def _advice(figures: Json, holdout: float, option: str) -> str:
    best, budget = figures["best"], figures["max_false_pass"]
    if best:
        held = best["holdout"]
        seen = (
            f"On the held-out rows it passed {held['auto_rate']:.1%}, and wrongly {held['wrong_passes']} of "
            f"{held['bad']} bad ones (at most {held['false_pass_upper']:.1%})."
        )
        if best["met"]:
            return (
                f"Threshold {best['threshold']:.2f} keeps the budget of {budget:.1%}: use the option {option}.\n{seen}"
            )
        return f"No threshold is shown to keep the budget of {budget:.1%}. {best['threshold']:.2f} was tried.\n{seen}"
    least = math.ceil(math.log(_ALPHA) / math.log1p(-budget)) / min(holdout, 1 - holdout) if 0 < budget < 1 else 0
    more = f" Even with no wrong pass, that takes {math.ceil(least):,} bad rows." if figures["bad"] < least else ""
    return f"No threshold is shown to keep the budget of {budget:.1%}.{more}"
