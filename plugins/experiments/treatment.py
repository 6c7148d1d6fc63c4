"""What the candidate shows an agent that the baseline does not."""

import json
import mimetypes
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import quote

from evx.core import trees
from evx.core.errors import EvxError, describe
from evx.core.plan import Page, Plan
from evx.core.store import Store
from evx.plugins.sandboxes.network.pages import origin_of, place_of
from evx.plugins.sandboxes.network.serving import outbound
from evx.plugins.sandboxes.network.treatment import new_phrases

_MAX_TEXT_BYTES = 1 << 20
_MAX_PHRASES = 50_000
_MAX_FETCHED = 200


def freeze_pages(pages: Mapping[str, str], root: Path, store: Store) -> tuple[Page, ...]:
    found = []
    for url, name in pages.items():
        if (root / name).is_file():
            found.append(_page(url, name, store.put((root / name).read_bytes())))
            continue
        for entry in trees.load(trees.freeze(root / name, store), store).entries:
            paths = dict.fromkeys([entry.path, f"/{entry.path}".removesuffix("/index.html")[1:]])
            for path in paths if entry.kind == "file" else ():
                found.append(
                    _page(f"{url.rstrip('/')}/{quote(path, errors='surrogateescape')}", entry.path, entry.content)
                )
    return tuple(found)


def phrases(plan: Plan, store: Store) -> str | None:
    """The digest of the phrases that a gateway should look out for. None when the candidate adds no text."""
    if plan.arms[1].sandbox == "local":
        return None
    prompts = [task.prompt for task in plan.tasks]
    found: set[str] = set()
    for text, old in (*_files(plan, store), *_pages(plan, store)):
        found |= new_phrases(text, [*old, *prompts]) if len(found) < _MAX_PHRASES else set()
    return store.put(json.dumps(sorted(found)).encode()) if found else None


def _page(url: str, name: str, sha256: str) -> Page:
    kind = {".md": "text/markdown"}.get(Path(name).suffix.lower()) or mimetypes.guess_type(name)[0] or "text/plain"
    return Page(url=url, sha256=sha256, media_type=f"{kind}; charset=utf-8" if kind.startswith("text/") else kind)


def _files(plan: Plan, store: Store) -> Iterator[tuple[str, list[str]]]:
    """Each file of the candidate's overlay, with what the baseline has at its path."""

    def files(digest: str | None) -> dict[str, str]:
        entries = trees.load(digest, store).entries if digest else ()
        return {entry.path: entry.content for entry in entries if entry.kind == "file"}

    baseline, candidate = (files(arm.overlay) for arm in plan.arms)
    starts = [files(digest) | baseline for digest in {task.files for task in plan.tasks}] if candidate else []
    for path, sha256 in candidate.items():
        olds = {start[path] for start in starts if path in start}
        if sha256 not in olds:
            yield _text(sha256, store), [_text(old, store) for old in olds]


def _pages(plan: Plan, store: Store) -> Iterator[tuple[str, list[str]]]:
    """Each page of the candidate, with what the baseline gets at its URL."""
    baseline = {place_of(page.url): page.sha256 for page in plan.arms[0].pages}
    texts = {page.sha256: page for page in plan.arms[1].pages if page.media_type.startswith("text/")}
    compared = []
    for page in list(texts.values())[:_MAX_FETCHED]:
        own = baseline.get(place_of(page.url))
        compared.append((_text(page.sha256, store), _text(own, store) if own else _published(page.url)))
    changed = [(text, [old]) for text, old in compared if text.split() != old.split()]
    # When the change is already published, the baseline sees it too, and the result must say so.
    yield from changed or [(text, []) for text, _ in compared if not baseline]


def _published(url: str) -> str:
    import httpx

    try:
        with outbound(origin_of(url)[0]).stream("GET", url, follow_redirects=True, timeout=30) as reply:
            if reply.is_server_error or reply.status_code == 429:
                reply.raise_for_status()
            return next(reply.iter_text(_MAX_TEXT_BYTES), "") if reply.is_success else ""
    except httpx.HTTPError as error:
        message = f"The baseline would read {url} from its site, which does not answer: {describe(error)}"
        raise EvxError("site_unavailable", message, fix="Start the site, or give the baseline that page too.") from None


def _text(sha256: str, store: Store) -> str:
    with store.path(sha256).open("rb") as file:
        data = file.read(_MAX_TEXT_BYTES)
    return "" if b"\0" in data else data.decode(errors="replace")
