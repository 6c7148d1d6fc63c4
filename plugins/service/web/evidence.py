"""Pages of one run, one file, one interface report or one audit."""

import gzip
import json

from starlette.responses import Response

from evx.core.codec import STORED
from evx.plugins.audits import sheet
from evx.plugins.audits.readiness import Readiness
from evx.plugins.reports.site import Site
from evx.plugins.service import tables
from evx.plugins.service.api import experiments, interfaces, reports, traces
from evx.plugins.service.evidence import arithmetic
from evx.plugins.service.refusals import not_found
from evx.plugins.service.web import saved
from evx.plugins.service.web.visits import Visit, go, page


@page("GET /experiments/{id:uuid}")
@page("GET /experiments/{id:uuid}/{name}")
@arithmetic()
def run(visit: Visit, id: str, name: str = "index") -> Response:
    with visit.call.reading() as db:
        row = visit.call.find(db, tables.experiments, id, "experiment")
    found = saved.saved_run(visit.call.service.database, row) if row.result_sha256 else None
    if name not in (found.site.names if found else ["index"]):
        raise not_found("page")
    about = experiments.get_experiment(visit.call, id, result=False)
    manifest = json.dumps(about.manifest, indent=2, ensure_ascii=False) if name == "index" else ""
    return visit.show("run.html", run=about, saved=found, name=name, manifest=manifest)


@page("GET /experiments/{id:uuid}/files/{sha256}")
def file(visit: Visit, id: str, sha256: str) -> Response:
    copy = traces.kept_file(visit.call, id, sha256 if sha256.isalnum() else "")
    content = gzip.decompress(copy.gzip) if copy.gzip else b""
    if visit.field("download") and copy.gzip:
        return _download(content, sha256[:12])
    return visit.show("file.html", id=id, copy=copy, text=content.decode(errors="replace"))


@page("GET /experiments/{id:uuid}/downloads/result.json")
def result(visit: Visit, id: str) -> Response:
    if (document := experiments.get_experiment(visit.call, id).result) is None:
        raise not_found("result")
    return _download(json.dumps(document).encode(), "result.json")


@page("POST /experiments/{id:uuid}/deletion", "writer")
def delete_run(visit: Visit, id: str) -> Response:
    experiments.delete_experiment(visit.call, id)
    return go("/projects")


@page("GET /interfaces/{id:uuid}")
@arithmetic()
def interface(visit: Visit, id: str) -> Response:
    found = interfaces.get_interface(visit.call, id)
    return visit.show(
        "interface.html", interface=found, body=Site(saved.interface_report(found.report, found.title)).body("index")
    )


@page("GET /reports/{id:uuid}", "public")
def report(visit: Visit, id: str) -> Response:
    call, found = visit.call, reports.get_report(visit.call, id)
    with call.reading() as db:
        own = call.account and db.execute(call.own(tables.reports).where(tables.reports.c.id == id)).first()
    values = {"report": found, "key": own and own.key}
    if found.audit:
        body = Site(sheet.report_of(STORED.typed(found.audit, Readiness))).body("index")
        return visit.show("report.html", None, **values, body=body, plan=reports.get_fixes(call, id))
    response = visit.show("report.html", None, **values)
    response.headers.update({} if found.finished_at else {"Refresh": "2"})
    return response


def _download(content: bytes, name: str) -> Response:
    """Never shown by the browser: an agent wrote it."""
    return Response(content, 200, {"Content-Disposition": f'attachment; filename="{name}"'}, "application/octet-stream")
