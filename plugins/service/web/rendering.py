"""The service's templates, on those of the reports."""

import functools
import json
from pathlib import Path

import jinja2
from starlette.responses import HTMLResponse, Response

from evx.plugins.reports import rendering

TEMPLATES = Path(__file__).with_name("templates")
_POLICY = {"Content-Security-Policy": f"{rendering.CSP}; frame-ancestors 'none'"}


@functools.cache
def _environment() -> jinja2.Environment:
    chinese = json.loads((TEMPLATES / "chinese.json").read_bytes())
    return rendering.environment(jinja2.FileSystemLoader(TEMPLATES), chinese=chinese)


@functools.cache
def assets() -> dict[str, tuple[bytes, str]]:
    """The bytes and media type of each."""
    own = (TEMPLATES / "service.css").read_bytes(), "text/css; charset=utf-8"
    return {name: rendering.asset(name) for name in rendering.ASSETS} | {"service.css": own}


def page(template: str, status: int, headers: dict[str, str], **values: object) -> Response:
    html = _environment().get_template(template).render(assets="/static/", **values)
    return HTMLResponse(html.encode(errors="replace"), status, _POLICY | headers)
