"""Whether evidence supports a statement: the entailment model, weighed with how much of the wording is the evidence's.

`python -m tests.benchmarks.judge_quality --fit` gives the weights. docs/judge-local.md has the method.
"""

import difflib
import re
from collections.abc import Sequence
from typing import NamedTuple

from evx.plugins.backends.local.entailment import Entailment
from evx.plugins.backends.local.words import logistic, new_words, stems

WEIGHTS = (0.31, -0.79, 4.08, -2.82, -2.12)  # For `Signs.features`.
_SURE = 4.0  # Log odds. Past this the model's own word on a statement stands, whatever the wording.
_CONTRADICTED = 3.0
_SHORT_REPLY = (3, 500)  # Statements and characters.
_WINDOW = 1200
_WINDOWS_READ = 3


class Signs(NamedTuple):
    features: tuple[float, ...]  # Of a short reply as a whole, whose sentences lean on each other, or of the statement.
    own: float
    uncontradicted: float

    def log_odds(self, weights: Sequence[float] = WEIGHTS) -> float:
        weighed = sum(weight * feature for weight, feature in zip(weights, self.features, strict=True))
        return min(max(weighed, self.own - _SURE), self.own + _SURE, self.uncontradicted + _CONTRADICTED)


def supported(
    model: Entailment, request: str, evidence: Sequence[str], statements: Sequence[str], is_prose: bool = True
) -> list[float]:
    """Nobody words an answer as a tool words its result, so against those the model alone decides."""
    found = signs(model, request, evidence, statements)
    return [logistic(max(each.log_odds() if is_prose else each.own - 1 for each in windows)) for windows in found]


def signs(model: Entailment, request: str, evidence: Sequence[str], statements: Sequence[str]) -> list[list[Signs]]:
    """For each statement, its signs in each of the windows that share most words with it."""
    windows = {window: {*stems(window)} for window in _windows(evidence)}
    reply = " ".join(statements)
    short = len(statements) <= _SHORT_REPLY[0] and len(reply) <= _SHORT_REPLY[1]
    cases = []
    for number, statement in enumerate(statements):
        own = {*stems(statement)}
        nearest = sorted(windows, key=lambda window: -len(own & windows[window]))[:_WINDOWS_READ]
        cases += [(number, window, statement, reply if short else statement) for window in nearest]
    lead = request if len(request) <= 300 else ""  # It tells what "he" or a bare "Oslo" means.
    pairs = [
        pair for _, window, alone, whole in cases for pair in ((window, alone), (f"{lead} {window}".strip(), whole))
    ]
    odds, found = model.odds(pairs), [list[Signs]() for _ in statements]
    for (number, window, _, whole), alone, led in zip(cases, odds[::2], odds[1::2], strict=True):
        features = (led.against_all, new_words(whole, window), _copied(whole, window), float("?" in whole), 1.0)
        found[number].append(Signs(features, *alone))
    return found


def _copied(text: str, source: str) -> float:
    """The share of the text's words that stand in the source in the same order."""
    words = stems(text)
    blocks = difflib.SequenceMatcher(None, words, stems(source), autojunk=False).get_matching_blocks()
    return sum(block.size for block in blocks) / max(len(words), 1)


def _windows(evidence: Sequence[str]) -> list[str]:
    """Whole sentences, the last of which opens the next window too."""
    windows, held, size = [], list[str](), 0
    for text in evidence:
        for sentence in re.split(r"(?<=[.!?])\s+|\n+", text):
            for piece in (sentence[at : at + _WINDOW // 2] for at in range(0, len(sentence), _WINDOW // 2)):
                if size + len(piece) > _WINDOW:
                    windows.append(" ".join(held))
                    held, size = held[-1:], len(held[-1])
                held.append(piece)
                size += len(piece) + 1
    return [*windows, " ".join(held)]
