"""How ready a site is for agents: by the usual paths (`audit`), or by following its links (`discover`)."""

import re
from collections.abc import Iterator
from typing import Literal
from urllib.parse import urlsplit

import attrs

from evx.core.errors import EvxError
from evx.core.kit.findings import Finding, Priority, ranked
from evx.core.kit.tokens import METHOD, tokens
from evx.core.kit.urls import origin
from evx.plugins.audits.crawl import Visit, crawl
from evx.plugins.audits.pages import Page
from evx.plugins.audits.signs import SIGNS, Sign
from evx.plugins.audits.site import Site

COSTLY_TOKENS = 25_000
MAX_LINKS = 100
_MARKDOWN = "text/markdown, text/html;q=0.5"
_PRIORITIES: dict[int, Priority] = {3: "high", 2: "med", 1: "low"}
Status = Literal["pass", "fail", "error", "skipped"]


@attrs.frozen(kw_only=True)
class Check:
    id: str
    weight: int = 0  # 0 for those that ax-eval lacks, so that the two scores compare.
    status: Status
    detail: str
    url: str | None = None
    found: bool = attrs.Factory(lambda self: self.status == "pass", takes_self=True)
    hop: int | None = None
    via: str | None = None
    findings: tuple[Finding, ...] = ()


@attrs.frozen(kw_only=True)
class Cost:
    url: str
    status: int | None
    tokens: int  # As served.
    text_tokens: int  # Of its words alone.
    hop: int | None = None


@attrs.frozen(kw_only=True)
class Readiness:
    schema: Literal["evx.readiness/v1"] = "evx.readiness/v1"
    mode: Literal["audit", "discover"]
    site: str
    example: bool = False
    score: int | None  # None when no check could be made.
    complete: bool  # No check ended in an error.
    catch_all: bool
    checks: tuple[Check, ...]
    pages: tuple[Cost, ...]
    findings: tuple[Finding, ...]
    limits: tuple[str, ...]


def audit(site: Site) -> Readiness:
    places = {sign: list(dict.fromkeys(_places(sign, site))) for sign in SIGNS}
    site.get_all(url for urls in places.values() for url in urls)
    checks = [_at_paths(sign, site.get_all(urls), site) for sign, urls in places.items()]
    robots = site.robots(site.root)
    if robots.ok and re.search(r"^[ \t]*sitemap\s*:\s*\S", robots.body, re.I | re.M) and not robots.is_html:
        checks.append(Check(id="robots-sitemap", weight=1, status="pass", detail=f"{robots.url} names a sitemap"))
    else:
        detail = f"{robots.asked} names no sitemap" if robots.ok else robots.outcome
        checks.append(_missing(Sign("robots-sitemap", 1, "Add a Sitemap line to /robots.txt."), detail, robots.asked))
    links, linked = _links(checks[0], site)
    return _concluded("audit", site, [*checks, links], [Visit(page) for page in (site.home, *linked)], [])


def discover(site: Site, max_pages: int = 25, max_depth: int = 2) -> Readiness:
    if not site.home.ok and not site.home.forbidden:
        raise EvxError("site_unreachable", f"{site.home.outcome}.", fix="Name a page that exists.")
    visits, left = crawl(site, max_pages, max_depth)
    checks = [_on_visits(sign, visits, site) for sign in SIGNS]
    links, _ = _links(checks[0], site, budget=max_pages - len(visits), known={each.page.asked for each in visits})
    limits = [f"{left:,} links were not followed, at the limit of {max_pages:,} pages or {max_depth} hops."] * bool(
        left
    )
    return _concluded("discover", site, [*checks, links], visits, limits)


def _places(sign: Sign, site: Site) -> Iterator[str]:
    for root in (site.root, f"{origin(site.root)}/"):
        yield from (root + path for path in sign.paths)


def _at_paths(sign: Sign, pages: list[Page], site: Site) -> Check:
    if not pages:
        if mention := site.home.ok and sign.mention(site.home):
            return Check(id=sign.id, weight=sign.weight, status="pass", detail=mention, url=site.home.url)
        return _missing(sign, "The home page names none" if site.home.ok else site.home.outcome, site.home.url)
    flaws = [sign.flaw(page, site) for page in pages]
    if "" in flaws:
        url = pages[flaws.index("")].asked
        return Check(id=sign.id, weight=sign.weight, status="pass", detail=f"{url} is there", url=url)
    if unknown := next((page for page in pages if page.unknown), None):
        return Check(id=sign.id, weight=sign.weight, status="error", detail=unknown.outcome)
    return _missing(sign, flaws[0], pages[0].asked)


def _on_visits(sign: Sign, visits: list[Visit], site: Site) -> Check:
    named = [visit.page for visit in visits if sign.is_link(visit.page.asked)]
    for page, hop, via in sorted(visits, key=lambda visit: visit.hop or 0):
        detail = f"{page.asked} is linked" if page in named and not sign.flaw(page, site) else ""
        if detail := detail or (sign.mention(page) if page is site.home or site.is_real(page) else ""):
            return Check(id=sign.id, weight=sign.weight, status="pass", detail=detail, url=page.asked, hop=hop, via=via)
    if unknown := next((page for page in named if page.unknown), None):
        return Check(id=sign.id, weight=sign.weight, status="error", detail=unknown.outcome)
    detail = sign.flaw(named[0], site) if named else f"None of {len(visits):,} pages leads to it"
    return _missing(sign._replace(fix=f"{sign.fix} Link to it from the home page."), detail, site.home.url)


def _missing(sign: Sign, detail: str, place: str) -> Check:
    finding = Finding(rule=sign.id, priority=_PRIORITIES[sign.weight], place=place, evidence=f"{detail}.", fix=sign.fix)
    return Check(id=sign.id, weight=sign.weight, status="fail", detail=detail, findings=(finding,))


def _links(
    index: Check, site: Site, budget: int = MAX_LINKS, known: set[str] | None = None
) -> tuple[Check, list[Page]]:
    """Follow the links of llms.txt that stay on the site's own domain."""
    links = site.get(index.url).links() if index.url and index.found else []
    domain = "." + (urlsplit(site.root).hostname or "").removeprefix("www.")
    own = [link for link in links if f".{urlsplit(link).hostname}".endswith(domain)]
    fresh = [link for link in own if link not in (known or ())][: min(budget, MAX_LINKS)]
    pages = site.get_all([*(link for link in own if link in (known or ())), *fresh])
    judged = [page for page in pages if not page.unknown]
    broken = [page for page in judged if not page.ok or not (page.url == site.home.url or site.is_real(page))]
    faults = [
        (page.asked, page.outcome if not page.ok else "The site answers the same for any path") for page in broken
    ]
    detail = f"{len(broken):,} of {len(judged):,} links are broken; {len(links) - len(judged):,} were not checked"
    check = _extra("llms-txt-links", "high", faults, detail, "Correct the link in llms.txt, or remove it.")
    if len(judged) < len(pages) and not broken:
        check = Check(id=check.id, status="error", detail=detail)
    return check if pages else Check(id=check.id, status="skipped", detail="No link of an llms.txt was followed"), pages


def _page_checks(site: Site, pages: list[Page]) -> Iterator[Check]:
    if not pages:
        return
    offered = site.get(site.home.url, _MARKDOWN)
    markdown = offered.ok and not offered.is_html and offered.body.strip() and site.is_real(offered, _MARKDOWN)
    markdown = markdown and ("markdown" in offered.media or site.home.is_html)
    detail = f"Asked for text/markdown, the home page comes as {offered.media or offered.status}"
    fix = "Serve each page's Markdown when the Accept header asks for it."
    negotiation = _extra("markdown-negotiation", "med", [] if markdown else [(site.home.url, detail)], detail, fix)
    yield Check(id=negotiation.id, status="error", detail=offered.outcome) if offered.unknown else negotiation

    empty = [
        (each.url, f"Without JavaScript it shows {len(each.texts[1])} characters")
        for each in pages
        if each.needs_script
    ]
    detail = f"{len(empty):,} of {len(pages):,} pages are empty without JavaScript"
    yield _extra("no-javascript", "high", empty, detail, "Put the page's text in its HTML: most agents run no script.")

    costs = {each.url: (tokens(each.body), tokens(each.texts[0])) for each in pages if not _is_whole_file(each)}
    said = "It costs about {:,} tokens as served, and {:,} for its words alone"
    costly = [(url, said.format(*cost)) for url, cost in costs.items() if cost[0] > COSTLY_TOKENS]
    detail = f"The largest page costs about {max(costs.values(), default=(0,))[0]:,} tokens"
    yield _extra("page-cost", "med", costly, detail, "Split the page, or serve it as Markdown without the markup.")


def _is_whole_file(page: Page) -> bool:
    """A description or the full docs, which are long by design."""
    return any(sign.is_link(page.asked) for sign in SIGNS if sign.id != "llms-txt")


def _extra(name: str, priority: Priority, faults: list[tuple[str, str]], detail: str, fix: str) -> Check:
    findings = tuple(
        Finding(rule=name, priority=priority, place=url, evidence=f"{said}.", fix=fix) for url, said in faults
    )
    return Check(id=name, status="fail" if faults else "pass", detail=detail, findings=findings)


def _concluded(
    mode: Literal["audit", "discover"], site: Site, checks: list[Check], visits: list[Visit], limits: list[str]
) -> Readiness:
    read = {visit.page.url: visit for visit in reversed(visits) if visit.page.status}
    visits = list(reversed(read.values()))
    checks += _page_checks(site, [page for page, _, _ in visits if page.ok])
    findings = [finding for check in checks for finding in check.findings]
    decoy = site.decoy(site.home)
    if decoy.ok:
        said, fix = "A path that cannot exist was answered with 200.", "Answer 404, so that a wrong guess can be told."
        findings.append(Finding(rule="catch-all", priority="med", place=site.root, evidence=said, fix=fix))
    if site.home.forbidden:
        said, fix = f"{site.home.outcome}.", "Let agents read the docs."
        findings.insert(0, Finding(rule="robots", priority="high", place=site.root, evidence=said, fix=fix))
    possible = sum(check.weight for check in checks if check.status in ("pass", "fail"))
    return Readiness(
        mode=mode,
        site=site.root,
        score=round(100 * sum(check.weight for check in checks if check.found) / possible) if possible else None,
        complete=all(check.status != "error" for check in checks),
        catch_all=decoy.ok,
        checks=tuple(checks),
        pages=tuple(
            Cost(url=page.url, status=page.status, tokens=tokens(page.body), text_tokens=tokens(page.texts[0]), hop=hop)
            for page, hop, _ in visits
        ),
        findings=ranked(findings),
        limits=(*limits, METHOD),
    )


def headline(readiness: Readiness) -> str:
    name = "The bundled example site" if readiness.example else readiness.site
    if readiness.score is None:
        return f"{name} has no score: no check could be made."
    return f"{name} scores {readiness.score} of 100{'' if readiness.complete else ' on the checks that could be made'}."


def table(readiness: Readiness) -> list[tuple[str, ...]]:
    def detail(check: Check) -> str:
        return check.detail + (f" (hop {check.hop})" if check.hop else "")

    rows = [(check.id, str(check.weight or "-"), check.status, detail(check)) for check in readiness.checks]
    return [("Check", "Weight", "Result", "Detail"), *rows]
