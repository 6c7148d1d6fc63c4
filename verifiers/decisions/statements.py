"""A text as statements, and the evals that ask of each whether the evidence supports it."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence

from evx.core.asking import Answers, Ask, Question
from evx.verifiers.decisions import secrets
from evx.verifiers.decisions.base import Eval, Result
from evx.verifiers.decisions.sample import Sample

MAX_CHARACTERS = 1000  # A longer statement is judged in parts.
_SHORT = 12
_TITLES = frozenset(
    ("mr", "mrs", "ms", "dr", "prof", "sr", "jr", "st", "vs", "etc", "e.g", "i.e", "inc", "ltd", "co", "no", "fig")
).union(["approx"])


@functools.cache
def _borders() -> tuple[re.Pattern[str], re.Pattern[str]]:
    item = r"\n[ \t]*+(?:[-*\u2022]\s|[0-9]{1,3}[.)]\s|\r?\n)|\A\s*+(?:[-*\u2022]|[0-9]{1,3}[.)])\s"
    end = r"""[.!?] (?=[A-Z0-9"'(\[\u00c0-\u00de\u0391-\u03a9\u0400-\u042f])|[\u3002\uff01\uff1f]"""
    return re.compile(item), re.compile(end)


def sentences(text: str) -> list[str]:
    """Paragraphs, list items and sentences. An abbreviation ends none, and a fragment joins what follows it."""
    items, ends = _borders()
    found: list[str] = []
    for block in items.split(text) if "\n" in text else (text,):
        block, start = " ".join(block.split()), 0
        for end in ends.finditer(block):
            stop = end.start() + 1
            word = block[max(start, stop - 10) : stop].rpartition(" ")[2].rstrip(".").lower()
            if stop - start >= _SHORT and word not in _TITLES:
                found.append(block[start:stop])
                start = end.end()
        if start < len(block):
            found.append(block[start:])
    return [part for each in found for part in _parts(each)] if len(text) > MAX_CHARACTERS else found


def _parts(sentence: str) -> Iterator[str]:
    start = 0
    while len(sentence) - start > MAX_CHARACTERS:
        stop = sentence.rfind(" ", start + MAX_CHARACTERS // 2, start + MAX_CHARACTERS) + 1 or start + MAX_CHARACTERS
        yield sentence[start:stop]
        start = stop
    yield sentence[start:]


@functools.lru_cache(64)
def _questions(prefix: str, key: str, evidence: str, count: int) -> Mapping[str, Question]:
    meanings = ("It is stated there, follows directly, or claims no fact.", "It adds a fact, or contradicts one.")
    return {
        f"{prefix}{n}": Question(
            "yes_no", f"Is {key}[{n}] backed by {evidence}?", (), meanings, evidence, (key, n), True
        )
        for n in range(count)
    }


class Supported(Eval):
    """The share of a text's statements that the evidence supports."""

    settings = {"claim_threshold": float}  # noqa: RUF012
    claim_threshold = 0.5
    prefix = "s"
    key = "statements"
    names = ("per_statement", "statements")

    def text(self, sample: Sample) -> str:
        return sample.output

    def evidence(self, sample: Sample) -> tuple[str, Sequence[object]]:
        return "contexts", sample.contexts

    def pose(self, sample: Sample) -> Ask | Result:
        statements, (name, evidence) = self._statements(sample), self.evidence(sample)
        if not statements:
            return self.lacking("output")
        state = {"request": sample.request, name: evidence, self.key: statements}
        return Ask(state, _questions(self.prefix, self.key, name, len(statements)))

    def conclude(self, sample: Sample, answers: Answers) -> Result:
        shares, least = list(answers.values()), self.claim_threshold
        unsupported = [n for n, share in enumerate(shares) if share < least]
        count, supported = len(shares), len(shares) - len(unsupported)
        evidence = {self.names[0]: shares, self.names[1]: self._statements(sample), "unsupported": unsupported}
        detail = f"{supported}/{count} {self.names[1]} supported"
        if unsupported:
            detail += f'; not "{self._statements(sample)[shares.index(min(shares))]}"'
        return Result(self.name, supported / count, supported / count >= self.threshold, None, detail, evidence)

    def _statements(self, sample: Sample) -> list[str]:
        """Results quote them, so secrets are masked first: a split could leave one unrecognisable."""
        found: list[str] | None = sample.__dict__.get(self.key)
        if found is None:
            found = sample.__dict__[self.key] = sentences(secrets.masked(self.text(sample)))
        return found
