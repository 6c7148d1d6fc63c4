import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evx.verifiers.command import read_verdict


@pytest.mark.parametrize(
    "output",
    [
        "",
        "PASS",
        "true",
        '[{"passed": true}]',
        '{"passed": "true"}',
        '{"passed": 1}',
        '{"passed": null}',
        '{"pass": true}',
        '{"passed": true',
        '{"passed": true, "reason": 3}',
        '{"passed": true, "metrics": []}',
        '{"passed": true}\nand then it crashed',
        '{"passed": false}\n{"passed": true}',
        '{"passed": false, "reason": "the answer was ", "passed": true, "x": ""}',
        '{"passed": true, "metrics": ' + '{"a":' * 5000 + "1" + "}" * 5001,
    ],
)
def test_anything_but_one_clear_verdict_is_refused(output):
    with pytest.raises(ValueError, match=r"\w"):
        read_verdict(output)


@given(st.booleans(), st.text(), st.sampled_from([None, 2]))
def test_a_verdict_is_read_whatever_its_reason_says(passed, reason, indent):
    verdict = read_verdict(json.dumps({"passed": passed, "reason": reason}, indent=indent, ensure_ascii=False) + "\r\n")

    assert (verdict.status == "passed", verdict.reason) == (passed, reason)


def test_chatter_may_come_first_and_metrics_stay_strict_json():
    verdict = read_verdict(
        '{"tests": {"passed": 3}}\r\n{"passed": true, "metrics": {"a": NaN, "b": 1e999, "c": "\\udc00"}}'
    )

    assert verdict.metrics == {"a": None, "b": None, "c": "\ufffd"}
