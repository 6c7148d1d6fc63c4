import ast
import json
import re

from evx.plugins.reports.rendering import PAGES

PLUGINS = PAGES.parents[1]


def english():
    """Each fixed sentence that a built-in report can show."""
    for template in PAGES.glob("*.html"):
        calls = r'(?:\bt|\bscroll|\bsearch|\baside)\("([^"]+)"|\bta\("[\w-]+", "([^"]+)"'
        yield from (first or second for first, second in re.findall(calls, template.read_text()))
    for folder in ("reports", "packs", "experiments", "audits"):
        for path in (PLUGINS / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Call) and getattr(node.func, "id", "").lower() == "phrase":
                    yield from (each.value for each in node.args[:1] if isinstance(each, ast.Constant))


def test_every_sentence_has_its_chinese_with_the_same_holes():
    chinese = json.loads((PAGES / "chinese.json").read_bytes())

    assert sorted(set(english()) - set(chinese)) == []
    for text, other in chinese.items():
        assert set(re.findall(r"\{\w+\}", text)) - {"{s}"} == set(re.findall(r"\{\w+\}", other)), text
