"""Following a site's links, breadth first."""

import heapq
import itertools
import re
from typing import NamedTuple
from urllib.parse import urlsplit

from evx.plugins.audits.pages import Page
from evx.plugins.audits.signs import SIGNS
from evx.plugins.audits.site import WORKERS, Site

_ASSET = re.compile(r"\.(css|m?js|map|png|jpe?g|gif|svg|ico|webp|avif|woff2?|ttf|eot|mp[34]|webm|pdf|zip|gz)$", re.I)


class Visit(NamedTuple):
    page: Page
    hop: int | None = None
    via: str | None = None


def crawl(site: Site, max_pages: int, max_depth: int) -> tuple[list[Visit], int]:
    """The pages fetched and the number of links left. Links to files for agents go first, to any host and depth.

    Pages are fetched in waves, so the result does not depend on which reply came first.
    """
    visits: list[Visit] = []
    waiting: list[tuple[bool, int, int, str, str]] = []
    seen, too_deep, order = {site.home.asked, site.home.url}, set[str](), itertools.count()
    wave = [Visit(site.home, 0)]
    while wave:
        visits += [visit for visit in wave if not visit.page.forbidden]
        for page, hop, _ in wave:
            if not (page is site.home or site.is_real(page)) or not (site.owns(page.url) or _is_sign(page.asked)):
                continue
            for link in page.links():
                is_sign, further = _is_sign(link), (hop or 0) + 1
                if link in seen or not (is_sign or (site.owns(link) and not _ASSET.search(urlsplit(link).path))):
                    continue
                if further > max_depth and not is_sign:
                    too_deep.add(link)
                else:
                    seen.add(link)
                    heapq.heappush(waiting, (not is_sign, further, next(order), link, page.url))
        due = [heapq.heappop(waiting) for _ in range(min(WORKERS, len(waiting), max_pages - len(visits)))]
        pages = site.get_all(link for _, _, _, link, _ in due)
        wave = [Visit(page, hop, via) for page, (_, hop, _, _, via) in zip(pages, due, strict=True)]
    return visits, len(waiting) + len(too_deep - seen)


def _is_sign(url: str) -> bool:
    return any(sign.is_link(url) for sign in SIGNS)
