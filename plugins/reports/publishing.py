"""All the files of a view, by name, and writing them out."""

import functools
import mimetypes
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

import attrs
from markupsafe import Markup

from evx.core.codec import to_document
from evx.core.documents import new_folder
from evx.core.errors import EvxError, suggestion
from evx.core.kit.files import save
from evx.core.kit.folders import refuse_inside
from evx.core.trial import Status
from evx.plugins.reports import rendering, selection, showing
from evx.plugins.reports.detail import carried
from evx.plugins.reports.exports import junit, markdown, table
from evx.plugins.reports.overview import stumbled
from evx.plugins.reports.selection import Query, Sample
from evx.plugins.reports.site import Site, trial_page

_DOWNLOADS: dict[str, Callable[[Site], str]] = {
    "report.json": lambda site: "".join(to_document(showing.document([site.overview]))),
    "report.md": lambda site: markdown.text(site.overview),
    "trials.csv": lambda site: table.text([site.report]),
    "junit.xml": lambda site: junit.text([site.report]),
}


@attrs.frozen(kw_only=True)
class Order:
    query: Query
    locator: str | None = None
    page: str | None = None
    theme: str | None = None

    def samples(self) -> list[Sample]:
        if self.locator is None:
            return selection.select(self.query)
        opened, _ = selection.find(self.query, self.locator)
        return [Sample(name=opened.plan.name, parts=[(opened, None)], findings=self.query.findings)]

    def start(self, names: Iterable[str]) -> str:
        """The name of the first page to show."""
        name = trial_page(self.locator) if self.locator else self.page or "index"
        name = "index" if name == "overview" else name.removesuffix(".html")
        if name not in (names := list(names)):
            raise EvxError("usage", f'The report has no page "{name}". {suggestion(name, names[:30])}')
        return name


class Edition:
    """The reports as they were at one moment. Later it reads only evidence, which never changes."""

    def __init__(self, order: Order, revision: str = "") -> None:
        samples, self._lock = order.samples(), threading.Lock()
        frame = {"theme": order.theme, "revision": revision}
        sites = [
            _site(each, f"r{n}-" if samples[1:] else "", order.theme, revision) for n, each in enumerate(samples, 1)
        ]
        self.files: dict[str, Callable[[], str | None]] = {}
        for site in sites:
            self.files |= {site.href(name): functools.partial(site.page, name) for name in site.names}
            self.files |= {site.prefix + name: functools.partial(make, site) for name, make in _DOWNLOADS.items()}
        if samples[1:]:
            self.files["index.html"] = lambda: (
                rendering.environment().get_template("reports.html").render(frame, sites=sites)
            )
        self.names = [*rendering.ASSETS, *self.files]
        sites[0].page("index")  # A report that cannot be drawn must not take the place of one that can.

    @property
    def pages(self) -> list[str]:
        return [name.removesuffix(".html") for name in self.files if name.endswith(".html")]

    def read(self, name: str) -> tuple[bytes, str] | None:
        """The bytes and media type."""
        if name in rendering.ASSETS:
            return rendering.asset(name)
        if name not in self.files:
            return None
        with self._lock:
            text = self.files[name]() or ""
        return text.encode(errors="replace"), f"{mimetypes.guess_type(name)[0] or 'text/plain'}; charset=utf-8"


def publish(order: Order, folder: Path) -> Path:
    """Returns the first page. The folder appears whole, in one rename, or not at all."""
    refuse_inside(folder, selection.folders(order.query))
    with new_folder(folder) as draft:
        edition = Edition(order)
        start = order.start(edition.pages)
        for name in edition.names:
            (draft / name).write_bytes((edition.read(name) or (b"",))[0])
        draft.chmod(0o755)  # It is redacted, and a web server must be able to read it.
    return folder / f"{start}.html"


def write_file(order: Order, path: Path) -> str:
    """Returns the address of the first page."""
    sample, *others = order.samples()
    if others:
        raise EvxError("usage", "One file holds one report, and several are selected.", fix="Use --run, or --out.")
    refuse_inside(path, selection.folders(order.query) if path.suffix != ".html" else ())
    report = sample.report()
    details = carried(report.rows, sample.detail, lambda row: row.verdict is Status.PASSED and not stumbled(row))
    kept = {row.id: detail for row, detail in zip(report.rows, details, strict=True)}
    site = Site(report, lambda row: kept[row.id], traces=sample.trace, theme=order.theme)
    start = order.start(site.names)
    save(path, site.single_file().encode(errors="replace"))
    return f"{path}#{start}" if start != "index" else str(path)


def _site(sample: Sample, prefix: str, theme: str | None, revision: str) -> Site:
    nav = Markup('<a href="index.html" data-zh="全部报告">All reports</a>') if prefix else None
    downloads = list(_DOWNLOADS)
    return Site(
        sample.report(),
        sample.detail,
        traces=sample.trace,
        prefix=prefix,
        nav=nav,
        downloads=downloads,
        theme=theme,
        revision=revision,
    )
