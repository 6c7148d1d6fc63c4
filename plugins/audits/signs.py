"""The things that agents look for on a site, and how each is recognised. Ids and weights are ax-eval's."""

import re
from typing import NamedTuple
from urllib.parse import urlsplit

from evx.plugins.audits.pages import Page
from evx.plugins.audits.site import Site

_STRUCTURE = re.compile(r"^#{1,3} \S|\]\(", re.M)


class Sign(NamedTuple):
    id: str
    weight: int
    fix: str
    paths: tuple[str, ...] = ()  # Where `audit` looks.
    link: str = ""  # The paths that `discover` takes for it.
    content: str = r"\S"  # What the file must hold.
    prose: str = ""  # What counts for it in a page's words.

    def is_link(self, url: str) -> bool:
        return bool(self.link and re.search(self.link, urlsplit(url).path, re.I))

    def flaw(self, page: Page, site: Site) -> str:
        """Why this is not the file. Empty when it is."""
        if not page.ok:
            return page.outcome
        if page.is_html:
            return f"{page.asked} is a web page, not the file"
        if not re.search(self.content, page.body, re.I | re.M):
            return f"{page.asked} {'holds something else' if page.body.strip() else 'is empty'}"
        decoy = site.decoy(page)
        # A catch-all whose words change each time shows itself only by passing the same test.
        fooled = decoy.ok and not decoy.is_html and re.search(self.content, decoy.body, re.I | re.M)
        if not site.is_real(page) or (fooled and not _STRUCTURE.search(page.body)):
            return f"{page.asked} is what the site answers for any path"
        return ""

    def mention(self, page: Page) -> str:
        found = self.prose and re.search(self.prose, page.texts[0], re.I)
        return f'{page.url} says "{found[0]}"' if found else ""


SIGNS = (
    Sign(
        "llms-txt",
        3,
        "Publish /llms.txt: a title, one line on the product, and links to the pages that matter.",
        ("llms.txt",),
        r"/llms\.txt$",
    ),
    Sign(
        "agents-md",
        2,
        "Publish /AGENTS.md: how to authenticate, a first call, and the mistakes to avoid.",
        ("AGENTS.md",),
        r"/agents\.md$",
    ),
    Sign(
        "markdown-docs",
        2,
        "Publish /llms-full.txt: the docs as one Markdown file.",
        ("llms-full.txt",),
        r"/llms-full\.txt$",
    ),
    Sign(
        "openapi",
        3,
        "Publish the API's description at /openapi.json.",
        ("openapi.json", "openapi.yaml", ".well-known/openapi.json", "api/openapi.json"),
        r"(openapi|swagger|api-docs|\bspec)[^/]*\.(json|ya?ml)$|(openapi|swagger)/.*\.(json|ya?ml)$|/v\d/api-docs$",
        r"""(openapi|swagger)["']?\s*:\s*["']?\d""",
    ),
    Sign(
        "mcp-server",
        2,
        "If you have an MCP server, describe it at /.well-known/mcp.json.",
        (".well-known/mcp.json",),
        r"/\.well-known/mcp\.json$",
        r"\A\s*[{\[][\s\S]*?(mcp|server|tools)",
        r"\bmodel context protocol\b|\bMCP server\b",
    ),
    Sign(
        "auth-discovery",
        2,
        "Say how to get a credential. For OAuth, publish /.well-known/oauth-authorization-server.",
        (".well-known/oauth-authorization-server", ".well-known/openid-configuration"),
        r"/\.well-known/(oauth-authorization-server|openid-configuration)$",
        r'"(issuer|\w{1,40}_endpoint)"\s*:',
        r"\bOAuth|\b(access|bearer) tokens?\b|\bAPI[ -]keys?\b",
    ),
    Sign(
        "official-sdk",
        1,
        "Name your SDK and the command that installs it.",
        prose=r"\b(SDKs?|client librar(y|ies)|developer portal|(npm|pip|gem) install|(yarn|cargo|uv) add)\b",
    ),
)
