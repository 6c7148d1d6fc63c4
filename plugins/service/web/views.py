"""Puts the web app into the application."""

import importlib

import fastapi
from starlette.responses import Response

from evx.core.errors import EvxError
from evx.plugins.service.web import visits

for _area in ("access",):
    importlib.import_module(f"{__package__}.{_area}")


def mount(app: fastapi.FastAPI) -> None:
    for each in visits.PAGES:
        app.add_route(each.path, each.answer, [each.method], include_in_schema=False)


def refusal(request: fastapi.Request, error: EvxError) -> Response:
    visit: visits.Visit = getattr(request.state, "visit", None) or visits.new_visit(request)
    return visit.show("refusal.html", error)
