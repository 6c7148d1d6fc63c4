"""What an agent changed between a call that failed and a like one that worked."""

import difflib
import re
from typing import NamedTuple

from evx.core.kit.report import Row
from evx.core.text import clip
from evx.core.trace import Trace
from evx.plugins.reports.detail import subject, went_wrong
from evx.plugins.reports.symptoms import general

_TOKEN = re.compile(r"[\w-]+|\s+|.", re.S)
_LONGEST_CALL = 4000
_ALIKE = 0.7


class Recovery(NamedTuple):
    removed: str
    added: str


def recovery(row: Row, trace: Trace, error: str) -> Recovery | None:
    """`error` is what the failed call said, as `general` gives it."""
    calls = [event for event in trace.events if event.tool and len(subject(event)) <= _LONGEST_CALL]
    for index, failed in enumerate(calls):
        if went_wrong(failed) and error[:60] in " ".join(general(failed.output or "", row.namespace).split()):
            before = _TOKEN.findall(general(subject(failed), row.namespace))
            for later in calls[index + 1 : index + 6]:
                after = _TOKEN.findall(general(subject(later), row.namespace))
                edits = difflib.SequenceMatcher(None, before, after, autojunk=False)
                if later.tool == failed.tool and not went_wrong(later) and _ALIKE <= edits.ratio() < 1:
                    changes = [each for each in edits.get_opcodes() if each[0] != "equal"]
                    return Recovery(
                        _joined([before[start:end] for _, start, end, _, _ in changes]),
                        _joined([after[start:end] for _, _, _, start, end in changes]),
                    )
            return None
    return None


def _joined(pieces: list[list[str]]) -> str:
    return clip(" … ".join(filter(None, ("".join(piece).strip(", \n") for piece in pieces))), 200)
