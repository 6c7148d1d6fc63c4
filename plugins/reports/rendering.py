"""Templates, styles and the two languages. Other plugins' pages can extend `base.html`."""

import base64
import functools
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from evx.core.kit.output import points
from evx.core.kit.report import Phrase, phrase
from evx.core.text import printable
from evx.plugins.reports import figures

PAGES = Path(__file__).with_name("pages")
ASSETS = {"report.css": "text/css; charset=utf-8", "report.js": "text/javascript; charset=utf-8"}
_NOTHING = "default-src 'none'; img-src data:; base-uri 'none'"
CSP = f"{_NOTHING}; style-src 'self'; script-src 'self'; connect-src 'self'; form-action 'self'"


@functools.cache
def asset(name: str) -> tuple[bytes, str]:
    """The bytes and media type of one of ASSETS."""
    kind = ASSETS[name]
    return (PAGES / name).read_bytes(), kind


def inline_policy() -> str:
    """For a page that holds its own style and script, and may run no other."""
    style, script = (base64.b64encode(hashlib.sha256(asset(name)[0]).digest()).decode() for name in ASSETS)
    return f"{_NOTHING}; style-src 'sha256-{style}'; script-src 'sha256-{script}'; form-action 'none'"


def environment(*loaders: jinja2.BaseLoader, chinese: Mapping[str, str] | None = None) -> jinja2.Environment:
    """Everything is escaped. `t` gives text that the language switch swaps, and `ta` such an attribute."""
    catalogue: dict[str, str] = json.loads((PAGES / "chinese.json").read_bytes()) | dict(chinese or {})

    def both(text: Phrase | str, values: Mapping[str, object]) -> tuple[str, str | None]:
        said = text if isinstance(text, Phrase) else phrase(text, **values)
        other = catalogue.get(said.text)
        holes = {name: catalogue.get(f"{name}={value}", value) for name, value in said.values.items()}
        return _visible(str(said)), other and _visible(str(Phrase(other, holes)))

    def spanned(text: Phrase | str, tag: str, values: Mapping[str, object]) -> Markup:
        english, other = both(text, values)
        return Markup(f'<{tag} data-zh="{escape(other)}">{escape(english)}</{tag}>') if other else escape(english)

    fixed = functools.lru_cache(1024)(lambda text, tag: spanned(text, tag, {}))

    def t(text: Phrase | str, /, tag: str = "span", **values: object) -> Markup:
        return spanned(text, tag, values) if values or isinstance(text, Phrase) else fixed(text, tag)

    def ta(name: str, text: Phrase | str, /, **values: object) -> Markup:
        english, other = both(text, values)
        return Markup(f'{name}="{escape(english)}" data-zh-{name}="{escape(other or english)}"')

    found = jinja2.Environment(
        loader=jinja2.ChoiceLoader([*loaders, jinja2.FileSystemLoader(PAGES)]),
        autoescape=True,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: _visible(value) if type(value) is str else value,
    )
    found.globals.update(t=t, ta=ta, assets="", policy=CSP, inline=lambda name: Markup(asset(name)[0].decode()))
    for spell in (figures.percent, figures.between, figures.money, figures.elapsed, figures.number, points):
        found.filters[spell.__name__] = spell
    return found


def _visible(text: str) -> str:
    """Control characters, and those that reorder text, are spelt out."""
    return text if text.isprintable() else printable(text.replace("\r\n", "\n").replace("\t", "    "))
