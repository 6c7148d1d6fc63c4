"""The templates."""

import functools

import jinja2
from starlette.responses import HTMLResponse, Response

CSP = "default-src 'none'; form-action 'self'; frame-ancestors 'none'"


@functools.cache
def _environment() -> jinja2.Environment:
    made = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
    made.globals["t"] = lambda text, **values: text.format(**values)
    return made


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(assets="/static/", **values)


def page(html: str, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return HTMLResponse(html.encode(errors="replace"), status, {"Content-Security-Policy": CSP, **(headers or {})})
