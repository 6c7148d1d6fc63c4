"""Puts the web app into the application."""

import importlib

import fastapi
from starlette.responses import Response

from evx.core.errors import EvxError
from evx.plugins.service.refusals import not_found
from evx.plugins.service.web import rendering, visits

for _area in ("access", "holdings", "evidence"):
    importlib.import_module(f"{__package__}.{_area}")


def mount(app: fastapi.FastAPI) -> None:
    app.add_route("/static/{name}", _asset, include_in_schema=False)
    for each in visits.PAGES:
        app.add_route(each.path, each.answer, [each.method], include_in_schema=False)


def refusal(request: fastapi.Request, error: EvxError) -> Response:
    visit: visits.Visit = getattr(request.state, "visit", None) or visits.new_visit(request)
    return visit.show("refusal.html", error)


async def _asset(request: fastapi.Request) -> Response:
    if not (found := rendering.assets().get(request.path_params["name"])):
        raise not_found("file")
    return Response(found[0], media_type=found[1])
