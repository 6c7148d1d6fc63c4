"""The kit's `Redaction`, with the built-in redactors."""

import hashlib
import json

import hypothesis
import pytest
from hypothesis import strategies as st

from evx.core.kit.redaction import Redaction
from evx.core.screening.masking import Withheld
from evx.core.spellings import Known, read_back
from evx.core.text import clip
from tests.support.secrets import SPELLINGS, noise, recognisable, survives

VALUE = noise(12) + "\"\\/+ é%41&\n😀'" + noise(13)
MASK = "[REDACTED:known-value]"
WINDOW = 1 << 20


def redacted(text, *values, size=WINDOW):
    data = text.encode()
    return b"".join(Redaction(values).stream(data[at : at + size] for at in range(0, len(data), size))).decode()


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("value", [VALUE, noise(10), noise(3000)], ids=["signs", "short", "long"])
def test_a_known_value_is_found_in_every_spelling(value, spelling):
    clean = redacted(SPELLINGS[spelling](value), value, size=7)
    assert MASK in clean
    assert not survives(value, clean)


@hypothesis.given(st.text(min_size=1, max_size=12), st.sampled_from(sorted(SPELLINGS)))
def test_a_value_can_be_read_back_from_any_spelling(middle, spelling):
    value = f"{noise(6)}{middle}{noise(7)}"
    data = SPELLINGS[spelling](value).encode()
    spans = [(span, each.shift) for each in Known([value]).candidates(data) for span in each.find(data)]
    values = {value for (start, end), shift in spans for value in read_back(data[start:end], shift)}
    assert Redaction(values).text(f"is {value}.") == f"is {MASK}."


SCRAPS = ['"', "\\", "\n", "'", " ", "é", "n", "password", "token", "=", ":", ",", "{", "[", "]", "}", "a1b2c3", VALUE]
TEXTS = st.lists(st.sampled_from([*SCRAPS, "://a:", "@", "%22", "Cookie: ", "00e9"]), max_size=12).map("".join)
VALUES = st.recursive(
    TEXTS | st.integers() | st.none(),
    lambda inner: st.lists(inner) | inner.map(json.dumps) | st.dictionaries(st.sampled_from(["a", "token"]), inner),
    max_leaves=6,
)


def shape(value):
    if isinstance(value, dict):
        return {key: shape(each) for key, each in value.items()}
    return list(map(shape, value)) if isinstance(value, list) else "" if isinstance(value, str) else value


@hypothesis.settings(max_examples=400)
@hypothesis.given(VALUES, st.sampled_from([None, 2]), st.booleans())
def test_json_keeps_its_shape_or_is_withheld(value, indent, ascii):
    try:
        clean = redacted(json.dumps([value], indent=indent, ensure_ascii=ascii), VALUE, "00e9", "na1b2c3")
    except Withheld:
        assert "token" in json.dumps(value)
    else:
        assert shape(json.loads(clean)) == shape([value])
        assert noise(13) not in clean


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('{"type": "result"}', "type"),
        ('warning\n{"a": 1}\n{"count": 314159}', "314159"),
        ('{\n  "list": [\n    314159\n  ]\n}', "314159"),
        ('{"done": true}', "true"),
        ('{"a": "x", "b": "y"}', 'x", "b'),
        ('{"password": 314159}', "unused"),
        ('{"credentials": {"a": "b", ', "unused"),
        ("a\0b", "unused"),
    ],
)
def test_what_cannot_be_masked_safely_is_withheld(text, value):
    with pytest.raises(Withheld):
        redacted(text, value)


def test_a_short_value_counts_as_a_word_and_a_number_in_plain_text_is_masked():
    assert redacted("ab\nabout ab,ab 314159\n314159", "ab", "314159") == "M\nabout M,M M\nM".replace("M", MASK)


@pytest.mark.parametrize("before", [1, 20, 300, -5])
def test_a_secret_across_a_window_border_is_found_once(before):
    key, secret = recognisable()["private-key"]
    for text in (key, VALUE, SPELLINGS["base64-wrapped"](key)):
        line = json.dumps({"pad": "\\ " * ((WINDOW - before - 21) // 3), "text": text, "more": "." * 40_000})
        clean = json.loads(redacted(line, VALUE, size=65_537))
        assert clean["text"].count("[REDACTED") == 1
        assert not survives(secret, clean["text"])
        assert not survives(VALUE, clean["text"])


def test_json_is_followed_across_windows():
    with pytest.raises(Withheld):
        redacted(json.dumps({"pad": [True, "\\", None] * 200_000, "count": 314159}), "314159")


def test_a_secret_without_an_end_in_reach_is_withheld():
    with pytest.raises(Withheld):
        redacted("password=" + "a1" * WINDOW)


def test_the_start_of_a_clipped_value_is_masked():
    assert Redaction([noise(40)]).text(clip(f"key {noise(40)}", 30)) == f"key {MASK} [+14 characters]"
    assert redacted(f"flood {noise(40)[:25]}", noise(40)) == f"flood {MASK}"


def test_a_value_changes_only_in_its_strings():
    redaction = Redaction([VALUE, "314159"])
    assert redaction.value({"a": [f"<{VALUE}>", 1.5, None], "password": "x"}) == {
        "a": [f"<{MASK}>", 1.5, None],
        "password": "[REDACTED:credential]",
    }
    for value in ({VALUE: 1}, 314159):
        with pytest.raises(Withheld):
            redaction.value(value)


def test_a_file_is_copied_redacted_or_omitted(tmp_path):
    def copied(content):
        (tmp_path / "source").write_bytes(content)
        (tmp_path / "copy").unlink(missing_ok=True)
        return Redaction([VALUE]).file(tmp_path / "source", tmp_path / "copy")

    plain = b'\xef\xbb\xbf{ "a" :1.0 }\r\n'
    assert copied(plain).status == "unchanged"
    assert (tmp_path / "copy").read_bytes() == plain
    copy = copied(f"{VALUE} {VALUE}".encode())
    assert copy.sha256 == hashlib.sha256(f"{MASK} {MASK}".encode()).hexdigest()
    assert copy.redaction.replacements == {"known-value": 2}
    assert copy.redaction.redactors["tokens"].startswith("evals-ax ")
    for content in (VALUE.encode("utf-16"), b"\xff", "é".encode()[:1]):
        assert "not UTF-8" in copied(content).reason
        assert [path.name for path in tmp_path.iterdir()] == ["source"]
