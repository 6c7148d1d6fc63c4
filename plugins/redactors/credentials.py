"""Values that their place gives away: credential fields, headers, flags, and passwords in URLs."""

import re
import string
from collections.abc import Iterator

from evx.core.hookspecs import hookimpl
from evx.core.redaction import REACH, Span, linear
from evx.plugins.redactors.names import is_secret, is_setting

_KIND = "credential"
_ENDING = (
    "(?:(?i:passw(?:or)?ds?|pass(?:phrase|code)|secrets?|token|credentials?|authorization|cookie|[_-]pass|[_-]pwd"
    "|(?:api|access|secret|private|signing|encryption|master|auth|license|account|subscription)[_-]?keys?"
    "|(?:api|access|auth|refresh)[_-]?tokens|secret_key_base)|_KEY|_PAT|_AUTH|_auth|Pwd)"
)
_FIELD = rf"""{_ENDING}(?:\\*["'])?\]?[ \t]*(?::=|=>|[:=])"""
_URL = r"""://|:\\+/\\+/"""
_OTHERS = (
    rf"""(?:{_URL})[^\s/:@"'\\]*:[^\s/"\\]+@"""
    r"|(?i:bearer) [A-Za-z0-9._~+/=-]{16,}"
    r"""|--(?:password|token|api-key|secret|client-secret|access-token)[ +][^\s"'\\-][^\s"\\]*"""
    r"""|(?: -u|--user) (?:\\*["'])?[^\s:"'\\]+:[^\s"'\\]+"""
)
_LEAD = re.compile(rb"""(?:(?::\\*/\\*/| -u |--user )[^:]*:|[^ +]+[ +])""")
_NAME = re.compile(rb"""(?:(?<=\\)[nrt])?([\w-]++)(\\*["'])?\]?([ \t]*)(:=|=>|[:=])\Z""")
_NAME_BYTES = f"{string.ascii_letters}{string.digits}_-".encode()
_SPACE = re.compile(rb"(?:[ \t]|\r?\n(?=\s*[\"\[{]))*+")
_QUOTE = re.compile(rb"""(\\*+)(["'`])""")
_QUOTES = re.compile(rb"""(\\++)?["\n]|\\++""")
_STRING_ENDED = re.compile(rb"""\s*+(?:[,:]\s*+\\*+["{\[]|[,:]\s*+(?:[-0-9]|true|false|null)|[}\])]|\Z)|,?\r?\n""")
_SINGLE = re.compile(rb"""(?:[^'`"\n]|"(?![,:}\]]))*+(?=['`])""")
_BARE = re.compile(rb"""(?:[^\s"'`\\&,;]++|\\++[^\s"'nrt\\]|[&,;](?![\w-]++=)(?=[\w!#$%@]))*+""")
_HEADER = re.compile(rb"""(?:[^\r\n"'`\\]++|\\++/)*+""")
_SCHEME = re.compile(rb"(?i)(?:bearer|basic|token|digest|negotiate|bot|api-?key)(?: +|\Z)")
_LINE_END = re.compile(rb"""[ \t]*(?:[\r\n"]|\\+[nr"]|\Z)""")
_PLACEHOLDER = re.compile(
    rb"(?s)\s*|\$\{.*\}|\$[A-Z_]+|\$\(.*|\$\{\{|\{\{.*|\{\w*\}|<.*>|%s|\[REDACTED.*|[*xX.]{3,}|(?:[A-Z]+_)+(?:KEY|TOKEN|"
    rb"SECRET|PASSWORD)|(?i:null|none|nil|true|false|undefined|string|str|read|write|required|optional|include|omit"
    rb"|same-origin|inherit|enabled|disabled|redacted)"
)
_CODE = re.compile(
    rb"(?:[A-Za-z_][\w.]*[(\[].*|[a-z_]+(?:\.[A-Za-z_]+)+\)*|[\[{(|>=:&*!#-].{0,2}|[\[{(<].*|/.*/.*\.\w+|\w+://.*)"
)
_TYPE = re.compile(rb"(?:[A-Z][a-z]+)+!?\)?|[a-z]{1,5}|boolean|number|object|integer")
_SCHEMA = re.compile(
    rb"""\{(?:\s|\\+n)*+\\*"(?:(?:\$ref|description|title|summary|nullable|(?:one|any|all)Of|properties|schema"""
    rb"""|get|put|post|patch|delete|parameters|tokenUrl)\\*"|"""
    rb"""type\\*":\s*(?:\[|\\*"(?:string|object|array|integer|number|boolean|null|apiKey|http|oauth2)\\*"))"""
)
_PART = re.compile(rb'\\*+"|[{}\[\]]|-?[0-9]{4,}+|\\++')
_COLON = re.compile(rb"\s*:")
_DESCRIPTIVE = re.compile("(?i)description|summary|visibility|status|[$]ref|.*(?:_at|_url)")


class Credentials:
    def find(self, data: bytes) -> Iterator[Span]:
        done = 0
        for found in linear(f"{_FIELD}|{_OTHERS}").finditer(data):
            start, end = found.span()
            if end <= done:
                continue
            before = data[max(0, start - 60) : start]
            if field := _NAME.match(data, start - len(before) + len(before.rstrip(_NAME_BYTES)), end):
                if is_secret(field[1].decode()):
                    spans, done = _field(data, field)
                    yield from spans
            elif lead := _LEAD.match(data, start, end):
                yield from _after(data, lead, end)


def _after(data: bytes, lead: re.Match[bytes], end: int) -> Iterator[Span]:
    """The secret in a URL, or after a flag or the word Bearer."""
    in_url = lead[0].startswith(b":")
    value = data[lead.end() : end - in_url]
    is_sentence = lead[0].endswith(b" ") and not lead[0].startswith(b"--password") and _is_words(value)
    is_group_id = not in_url and value.isdigit() and len(value) < 6
    if not (_is_placeholder(value) or is_sentence or is_group_id):
        yield Span(lead.end(), end - in_url, "url-password" if in_url else _KIND)


def _field(data: bytes, field: re.Match[bytes]) -> tuple[list[Span], int]:
    """The secret that follows a credential's name, and how far the data was read."""
    name, quoted_name = field[1].lower(), field[2]
    start = _end(_SPACE, data, field.end())
    if quoted_name and data[start : start + 1] in (b"{", b"["):
        return _container(data, start, len(quoted_name) - 1)
    header = name.endswith((b"authorization", b"cookie"))
    if quote := _QUOTE.match(data, start):
        start = quote.end()
        if not quoted_name and _STRING_ENDED.match(data, start):
            return [], start
        end = _closing(data, start, len(quote[1])) if quote[2] == b'"' else _end(_SINGLE, data, start)
        end = end if end > start or quote[2] == b'"' else _end(_BARE, data, start)
    else:
        end = _end(_HEADER if header else _BARE, data, start)
        if quoted_name:
            end = start + len(data[start:end].partition(b",")[0].rstrip(b"}])"))
        if not _is_bare_secret(data, field, start, end, header):
            return [], end
    if header and (scheme := _SCHEME.match(data, start, end)):
        start = scheme.end()
    return [] if _is_placeholder(data[start:end]) else [Span(start, end, _KIND)], end


def _is_bare_secret(data: bytes, field: re.Match[bytes], start: int, end: int, header: bool) -> bool:
    """Without quotes, what follows a name may as well be code, a type or a sentence."""
    value = data[start:end]
    if header:
        return bool(_SCHEME.match(value)) or b"=" in value or (b" " not in value and not _is_words(value))
    if _CODE.fullmatch(value) or value.rstrip(b")").lower() == field[1].lower():
        return False
    if field[4] == b"=" and not field[3] and start == field.end():
        return True
    if value.isdigit():
        return len(value) >= 4
    if _TYPE.fullmatch(value):
        return False
    return not _is_words(value) or (field[4] == b":" and bool(_LINE_END.match(data, end)))


def _container(data: bytes, start: int, level: int) -> tuple[list[Span], int]:
    """Every value in a list or mapping of credentials, but for those that only describe them."""
    if _SCHEMA.match(data, start):
        return [], start
    spans, depth, at, key = list[Span](), 0, start, ""
    while part := _PART.search(data, at, start + REACH):
        at = part.end()
        if part[0].endswith(b'"'):
            if len(part[0]) != level + 1:
                return spans, at  # The string that quoted the container ends here.
            end = _closing(data, at, level)
            value, at = Span(at, end, _KIND), end + level + 1
            if _COLON.match(data, at):
                key = data[value.start : end].decode(errors="replace")
                continue
        elif part[0][-1:].isdigit():
            value = Span(*part.span(), _KIND)
        else:
            depth += (part[0] in b"{[") - (part[0] in b"}]")
            if not depth:
                return spans, at
            continue
        if not (is_setting(key) or _DESCRIPTIVE.fullmatch(key) or _is_placeholder(data[value.start : value.end])):
            spans.append(value)
    return [Span(start, start + 1, "credential-container", certain=False)], start + REACH


def _closing(data: bytes, start: int, level: int) -> int:
    """The end of a string that opened with `level` backslashes before its quote, or of the line if it is cut off."""
    for found in _QUOTES.finditer(data, start):
        slashes = len(found[1] or b"")
        if found[0].endswith(b"\n"):
            return found.end() - 1
        if found[0].endswith(b'"') and slashes % (2 * level + 2) != 2 * level + 1:
            return found.end() - 1 - min(slashes, level)
    return len(data)


def _end(pattern: re.Pattern[bytes], data: bytes, start: int) -> int:
    return found.end() if (found := pattern.match(data, start)) else start


def _is_placeholder(value: bytes) -> bool:
    return len(value) < 200 and bool(_PLACEHOLDER.fullmatch(value))


def _is_words(value: bytes) -> bool:
    return len(value) < 24 and value.translate(None, b"_-.:!?)").isalpha()


@hookimpl
def evx_redactor() -> Credentials:
    return Credentials()
