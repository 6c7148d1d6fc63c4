"""A page as an agent without a browser sees it."""

import functools
import re
from urllib.parse import unquote, urldefrag, urljoin

import attrs
from selectolax.lexbor import LexborHTMLParser

from evx.core.kit.urls import is_url, origin

_HTML = re.compile(
    r"\s*(<\?xml[^>]*>\s*|<!--.{0,500}?-->\s*)?<(!doctype html|html|head|body|script|meta)\b", re.I | re.S
)
_MARKDOWN_LINK = re.compile(r"\]\(\s*<?((?:[^\s()<>]|\([^\s()]{0,200}\)){1,2000})")
_BARE_LINK = re.compile(r"""https?://[^\s<>"'`()\[\]{}\\]{1,2000}""")
_QUOTED_SPEC = re.compile(r"""["']([\w./:-]{0,200}(?:openapi|swagger)[\w./-]{0,50}\.(?:json|ya?ml))["']""")
_UNSEEN = ["script", "style", "noscript", "template", "svg"]
_FRAME = ["nav", "header", "footer", "aside"]
_MAX_TAGS = 50_000  # The parser's time grows with the square of the nesting.


@attrs.frozen(kw_only=True, slots=False)
class Page:
    asked: str
    url: str  # After redirects.
    status: int | None = None  # None when there was no reply, and then `problem` says why.
    problem: str = ""
    forbidden: bool = False  # By robots.txt.
    media: str = ""
    body: str = ""

    @property
    def ok(self) -> bool:
        return self.status is not None and 200 <= self.status < 300

    @property
    def unknown(self) -> bool:
        """Nothing was learnt of whether the page exists."""
        return not self.forbidden and (self.status is None or self.status == 429 or self.status >= 500)

    @property
    def outcome(self) -> str:
        return f"{self.asked} {self.problem or f'answered {self.status}'}"

    @functools.cached_property
    def is_html(self) -> bool:
        """Going by the content, since servers mislabel files both ways."""
        return bool(_HTML.match(self.body[:2000])) or ("html" in self.media and bool(re.search(r"</\w+>", self.body)))

    @functools.cached_property
    def texts(self) -> tuple[str, str]:
        """All the words shown, and those outside the navigation."""
        if not self.is_html:
            return self.body, self.body
        tree, found = self._tree(), []
        for tags in (_UNSEEN, _FRAME):
            tree.strip_tags(tags)
            found.append(" ".join(tree.body.text(separator=" ").split()) if tree.body else "")
        return found[0], found[1]

    @property
    def needs_script(self) -> bool:
        return self.is_html and len(self.texts[1]) < 50 and "<script" in self.body.lower()

    def gist(self, other: str) -> list[str]:
        """The words that would be the same had a catch-all been asked for the other URL, at another time."""
        echoed = set(re.findall(r"\w+", unquote(f"{self.asked} {other}").lower()))
        said = re.findall(r"\w+", self.texts[1][:20_000].lower())
        return [word for word in said if word.isalpha() and word not in echoed]

    def links(self) -> list[str]:
        base, found = self.url, list[str]()
        if self.is_html:
            tree = self._tree()
            if declared := tree.css_first("base[href]"):
                base = _absolute(base, declared.attributes["href"] or "") or base
            found += [
                each.attributes.get("href") or each.attributes.get("src") or "" for each in tree.css("[href], [src]")
            ]
            found += _QUOTED_SPEC.findall(self.body) if re.search("openapi|swagger", self.body) else []
        else:
            found += _MARKDOWN_LINK.findall(self.body)
        found += [link.rstrip(".,;:!?*") for link in _BARE_LINK.findall(_MARKDOWN_LINK.sub("", self.texts[0]))]
        return list(dict.fromkeys(filter(None, (_absolute(base, link) for link in dict.fromkeys(found)))))

    def _tree(self) -> LexborHTMLParser:
        return LexborHTMLParser("<".join(self.body.split("<", _MAX_TAGS)[:_MAX_TAGS]))


def _absolute(base: str, link: str) -> str:
    try:
        url = urldefrag(urljoin(base, link.strip())).url
    except ValueError:
        return ""
    return url if is_url(url) and origin(url) else ""
