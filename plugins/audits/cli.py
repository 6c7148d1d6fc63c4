"""`evx audit`, `evx discover` and `evx smells`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import attrs
import typer

from evx.core import registry
from evx.core.codec import to_document
from evx.core.errors import EvxError
from evx.core.kit.files import read_data, save
from evx.core.kit.output import JsonFlag, print_text
from evx.core.kit.shapes import mapping, text
from evx.plugins.audits import sources
from evx.plugins.audits.sheet import Sheet, page

if TYPE_CHECKING:
    from evx.plugins.audits.quality import Quality
    from evx.plugins.audits.readiness import Readiness
    from evx.plugins.audits.site import Site

SiteFlag = Annotated[str | None, typer.Option("--site", metavar="URL|FOLDER", help="The docs site, live or as built.")]
Pack = Annotated[str | None, typer.Option("--pack", metavar="FILE|NAME", help="Take the site from this pack.")]
Offline = Annotated[
    bool, typer.Option("--offline", help="Contact no other machine. With no site named, use the bundled example.")
]
Out = Annotated[Path | None, typer.Option("--out", help="Write the JSON here, or Markdown if it ends in .md.")]
Html = Annotated[Path | None, typer.Option("--html", help="Write a page here.")]


def smells(
    openapi: sources.OpenApi = None,
    graphql: sources.GraphQl = None,
    mcp: sources.Mcp = None,
    cli: sources.Cli = None,
    header: sources.Headers = None,
    env: sources.Env = None,
    allow_host: sources.Hosts = None,
    offline: sources.Offline = False,
    out: Out = None,
    html: Html = None,
    as_json: JsonFlag = False,
) -> None:
    """Find what makes an API, MCP server or CLI hard for an agent, from its description alone."""
    from evx.plugins.audits import quality

    source = sources.chosen(
        {"openapi": openapi, "graphql": graphql, "mcp": mcp, "cli": cli},
        headers=header,
        env=env,
        hosts=allow_host,
        offline=offline,
    )
    found = quality.assess(sources.describe(source))
    _deliver(found, out, html, as_json, source.location)


def audit(
    site: SiteFlag = None,
    pack: Pack = None,
    offline: Offline = False,
    out: Out = None,
    html: Html = None,
    as_json: JsonFlag = False,
) -> None:
    """Check the usual paths of a docs site for the files that agents look for."""
    from evx.plugins.audits import readiness

    _deliver(_visit(readiness.audit, site, pack, offline), out, html, as_json)


def discover(
    site: SiteFlag = None,
    pack: Pack = None,
    max_pages: Annotated[int, typer.Option(min=1, max=10_000, help="The most pages to fetch.")] = 25,
    max_depth: Annotated[int, typer.Option(min=0, help="The most links to follow in a row.")] = 2,
    offline: Offline = False,
    out: Out = None,
    html: Html = None,
    as_json: JsonFlag = False,
) -> None:
    """Follow a docs site's links as an agent would from a cold start, and see what it would find."""
    from evx.plugins.audits import readiness

    found = _visit(lambda opened: readiness.discover(opened, max_pages, max_depth), site, pack, offline)
    _deliver(found, out, html, as_json)


def _visit(look: Callable[[Site], Readiness], site: str | None, pack: str | None, offline: bool) -> Readiness:
    from evx.plugins.audits.site import visiting

    example = site is None and pack is None and offline
    if not example and bool(site) == bool(pack):
        raise EvxError("usage", "Give either --site or --pack.", fix="To see an example, give --offline alone.")
    location = str(Path(__file__).with_name("example")) if example else site or _site_of(pack or "")
    with visiting(location.strip(), offline=offline) as opened:
        return attrs.evolve(look(opened), example=example)


def _site_of(pack: str) -> str:
    shipped = not Path(pack).exists() and pack in registry.names("target")
    data = mapping(read_data(registry.get("target", pack) if shipped else Path(pack), "pack_invalid"))
    if not (url := text(mapping(data.get("static")).get("site_url")) or text(data.get("site_url"))):
        raise EvxError("pack_invalid", f"{pack} has no site_url.", fix="Add one, or give --site.")
    return sources.expanded(url)


def _deliver(result: Quality | Readiness, out: Path | None, html: Path | None, as_json: bool, source: str = "") -> None:
    """As `respond` does, with the document made only once."""
    piped, sheet = not sys.stdout.isatty(), Sheet.of(result)
    document = "".join(to_document(result)) if out or as_json or piped else ""
    if out:
        save(out, (sheet.markdown(len(sheet.findings)) if out.suffix == ".md" else document).encode(), source=source)
    if html:
        save(html, page(result).encode(errors="replace"), source=source)
    if as_json or piped:
        sys.stdout.write(document)
    if not as_json:
        print_text(sheet.markdown(), err=piped)
