import json
import os
import sys
from typing import NamedTuple

import pytest

from evx.core.asking import open_backend
from evx.core.main import main
from evx.verifiers.decisions import personal
from tests.support.system_one import SystemOne


class Done(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def bare(monkeypatch, tmp_path):
    """An empty folder, and no setting of the machine's."""
    for name in list(os.environ):
        if name.startswith(("EVX_BACK", "EVX_LLM", "JEVALS", "TYPESAFE", "KEV", "OPEN", "AI_GATEWAY", "VERCEL")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("EVX_PII_DETECTOR", "patterns")
    monkeypatch.chdir(tmp_path)
    personal.usual_detector.cache_clear()
    open_backend.cache_clear()


@pytest.fixture
def judge(monkeypatch, capsys, tmp_path):
    """`evx judge` in this process. A mapping among the words is saved as JSON, and a list as JSONL."""

    def saved(word):
        if not isinstance(word, dict | list):
            return str(word)
        path = tmp_path / ("rows.jsonl" if isinstance(word, list) else "sample.json")
        rows = word if isinstance(word, list) else [word]
        path.write_text("".join((row if isinstance(row, str) else json.dumps(row)) + "\n" for row in rows))
        return path.name

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["evx", "judge", *map(saved, words)])
        return Done(main(), *capsys.readouterr())

    return run


@pytest.fixture
def server():
    with SystemOne() as running:
        yield running


def rows_in(path):
    with open(path) as file:
        return [json.loads(line) for line in file]
