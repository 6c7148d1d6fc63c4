"""The pages of one report. A server, a folder and a single file all get them from here."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import attrs
from markupsafe import Markup

from evx.core.kit.findings import ranked
from evx.core.kit.replies import gist
from evx.core.kit.report import Phrase, Report, Row
from evx.core.trial import Status
from evx.plugins.reports import charts, rendering
from evx.plugins.reports.advice import Traces
from evx.plugins.reports.cells import Cell, by_cell, grouped, passes
from evx.plugins.reports.detail import Detail, Details, about, shortened, went_wrong
from evx.plugins.reports.overview import gravest_first, overview_of, stumbled
from evx.plugins.reports.pairs import Side, shared_steps

PER_PAGE = 200
STEP_CHARACTERS = 20_000
_GRID_CELLS = 400  # Tasks times cells, on one page.
_FIRST_FINDINGS = 5
_Maker = Callable[[], dict[str, Any]]
_environment = functools.cache(rendering.environment)


class Site:
    """Give it data that is redacted already. Links between pages are relative: a page's name, and `suffix`."""

    def __init__(
        self,
        report: Report,
        details: Details = lambda row: Detail(),
        *,
        traces: Traces | None = None,
        assets: str = "",
        nav: Markup | None = None,
        prefix: str = "",
        suffix: str = ".html",
        downloads: Sequence[str] = (),
        theme: str | None = None,
        revision: str = "",  # Given by a server whose pages follow a running run.
    ) -> None:
        self.report, self._details, self.prefix, self._suffix = report, details, prefix, suffix
        self.overview = overview_of(report, traces or (lambda row: details(row).trace))
        self.rows = {row.id: row for row in report.rows}
        self._frame = {"assets": assets, "nav": nav, "downloads": downloads, "theme": theme, "revision": revision}
        self._single, self._detail = False, functools.lru_cache(2)(self._read)
        self._makers: dict[str, _Maker] = {"index": self._index}
        self._cells = {(cell.agent, cell.column): n for n, cell in enumerate(self.overview.cells, 1)}
        self._advice: dict[str, list[int]] = {}
        self._pairs = {
            f"pair-{name}": sorted(own, key=lambda row: row.column)
            for name, own in grouped((row for row in report.rows if row.pair), lambda row: str(row.pair)).items()
            if len(own) == 2
        }
        self._lay_out()

    @property
    def names(self) -> list[str]:
        return list(self._makers)

    def page(self, name: str) -> str | None:
        if name not in self._makers:
            return None
        context = self._makers[name]()
        return self._render("page.html", name, title=context["title"], body=self._body(name, context))

    def body(self, name: str) -> Markup:
        """A page without its frame."""
        return self._body(name, self._makers[name]())

    def single_file(self) -> str:
        """Every page in one, with its style and script. The address's fragment says which shows."""
        self._single = True
        try:
            bodies = [(name, self.body(name)) for name in self._makers]
            return self._render("single.html", "index", bodies=bodies, policy=rendering.inline_policy())
        finally:
            self._single = False

    def href(self, name: str, anchor: str = "") -> str:
        """An anchor's id starts with its page's name, so that it is unique in a single file too."""
        fragment = f"#{name}-{anchor}" if anchor else ""
        return (fragment or f"#{name}") if self._single else f"{self.prefix}{name}{self._suffix}{fragment}"

    def trial_href(self, row: Row) -> str:
        return self.href(trial_page(row.id))

    def cell_page(self, cell: Cell | Row) -> str:
        return f"cell-{self._cells[cell.agent, cell.column]}"

    def _lay_out(self) -> None:
        report, overview = self.report, self.overview
        for (agent, column), rows in by_cell(report.rows).items():
            cell = overview.cells[self._cells[agent, column] - 1]
            self._paged(self.cell_page(cell), "trials", gravest_first(rows), title=Phrase(cell.name), cell=cell)
        for number, advice in enumerate(overview.advice, 1):
            rows = [self.rows[id] for id in advice.trials]
            self._paged(f"advice-{number}", "trials", rows, title=advice.target, advice=advice, number=number)
            for id in advice.trials:
                self._advice.setdefault(id, []).append(number)
        self._paged("trials", "trials", gravest_first(report.rows), title=Phrase("All trials"))
        self._paged("findings", "list", ranked(report.findings), of="findings", title=Phrase("Static findings"))
        tasks = sorted(grouped(report.rows, lambda row: row.task).values(), key=lambda rows: passes(rows).rate)
        self._tasks = [(rows[0], by_cell(gravest_first(rows))) for rows in tasks]
        self._tasks_per_page = max(1, min(40, _GRID_CELLS // max(1, len(overview.cells))))
        self._paged("tasks", "list", self._tasks, self._tasks_per_page, of="tasks", title=Phrase("Tasks"))
        pairs = sorted(self._pairs.items(), key=lambda pair: pair[1][0].verdict is pair[1][1].verdict)
        self._first_pairs = pairs[:8]
        self._paged("pairs", "list", pairs, of="pairs", title=Phrase("Pairs"))
        for row in report.rows:  # A pair's page lies between those of its trials, so their details are read once.
            self._makers[trial_page(row.id)] = functools.partial(self._trial, row)
            if both := self._pairs.get(f"pair-{row.pair}"):
                self._makers[f"pair-{row.pair}"] = functools.partial(self._pair, both)

    def _paged(self, name: str, kind: str, items: Sequence[Any], size: int = PER_PAGE, **context: object) -> None:
        names = [f"{name}-p{n + 1}" if n else name for n in range(math.ceil(len(items) / size))]
        for n, own in enumerate(names):
            paging = {"items": items[n * size : (n + 1) * size], "siblings": names, "position": n}
            self._makers[own] = functools.partial(dict, kind=kind, **paging, **context)

    def _index(self) -> dict[str, Any]:
        effect = self.overview.effect
        return {
            "kind": "overview",
            "title": None,
            "band": charts.band(effect) if effect else None,
            "scatter": charts.scatter(self.overview.cells),
            "tasks": self._tasks[: self._tasks_per_page],
            "task_count": len(self._tasks),
            "pairs": self._first_pairs,
            "pair_count": len(self._pairs),
            "findings": self.overview.findings[: _FIRST_FINDINGS if self.rows else None],
        }

    def _trial(self, row: Row) -> dict[str, Any]:
        detail = self._detail(row.id)
        wrong = [number for number, step in enumerate(detail.steps, 1) if went_wrong(step)]
        errors = [call.error for call in row.calls or () if call.failed and call.error]
        of_product = [n for n in wrong if any(error[:60] in (detail.steps[n - 1].output or "") for error in errors)]
        return {
            "kind": "trial",
            "title": Phrase(row.task),
            "row": row,
            "detail": detail,
            "failing": next(iter(of_product or wrong), None),
            "advice": [(number, self.overview.advice[number - 1]) for number in self._advice.get(row.id, ())],
            "pair": name if (name := f"pair-{row.pair}") in self._pairs else None,
        }

    def _pair(self, rows: list[Row]) -> dict[str, Any]:
        sides = [Side(row, self._detail(row.id)) for row in rows]
        return {"kind": "pair", "title": Phrase(rows[0].task), "sides": sides, "shared": shared_steps(*sides)}

    def _read(self, locator: str) -> Detail:
        row = self.rows[locator]
        detail = shortened(self._details(row), STEP_CHARACTERS)
        absent = not detail.trace and not detail.problems and row.verdict is not Status.SKIPPED
        return attrs.evolve(detail, problems=("No transcript was kept.",)) if absent else detail

    def _body(self, name: str, context: dict[str, Any]) -> Markup:
        return Markup(self._render(f"{context['kind']}.html", name, **context))

    def _render(self, template: str, name: str, **context: object) -> str:
        helpers = {"passes": passes, "stumbled": stumbled, "went_wrong": went_wrong, "gist": gist, "about": about}
        own = {"site": self, "report": self.report, "overview": self.overview, "page": name}
        return _environment().get_template(template).render(self._frame | helpers | own | context)


def trial_page(locator: str) -> str:
    return f"trial-{locator.lstrip('@')}"
