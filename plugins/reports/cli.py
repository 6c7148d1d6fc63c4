"""`evx show` and `evx view`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from evx.core.errors import EvxError
from evx.core.kit.output import JsonFlag, print_json, print_text
from evx.plugins.reports import selection, showing
from evx.plugins.reports.panels import print_panels
from evx.plugins.reports.statics import Findings

Locator = Annotated[str | None, typer.Argument(metavar="[@LOCATOR]", help="One trial, exactly as it was printed.")]
Root = Annotated[Path | None, typer.Option("--record", help="A run's folder, or a root of runs. Default: .evx/record.")]
Runs = Annotated[list[str] | None, typer.Option("--run", help="A run's complete id, current or not. Repeatable.")]
Experiments = Annotated[list[str] | None, typer.Option("--experiment", help="A complete id. Repeatable.")]
Kind = Annotated[Literal["overview"], typer.Option("--report", hidden=True)]
_THEMES = {"basalt": "dark", "chalk": "light"}


def show(
    locator: Locator = None,
    record: Root = None,
    run: Runs = None,
    experiment: Experiments = None,
    page: Annotated[showing.Page, typer.Option(help="All advice with its briefs, or every trial.")] = "overview",
    source: Annotated[bool, typer.Option("--source", help="What declared the trial's task and checks.")] = False,
    execution: Annotated[bool, typer.Option("--execution", help="The trial's transcript.")] = False,
    grep: Annotated[str, typer.Option(help="With --execution: only the steps that hold this text.")] = "",
    timing: Annotated[
        Literal["summary", "full"] | None, typer.Option(help="The trial's phases. The value may be left out.")
    ] = None,
    diff: Annotated[bool, typer.Option("--diff", help="The files that the trial changed.")] = False,
    findings: Findings = None,
    report: Kind = "overview",
    as_json: JsonFlag = False,
) -> None:
    """Print the verdict, the pass rates and what to change, or one trial's evidence."""
    query = selection.Query(record=record, runs=run or (), experiments=experiment or (), findings=findings or ())
    asked: dict[showing.Surface, object] = {"source": source, "execution": execution, "timing": timing, "diff": diff}
    surfaces = [name for name, given in asked.items() if given]
    if surfaces[1:] or (surfaces and locator is None):
        message = f"--{surfaces[0]} needs one exact @locator, and no other of --source, --execution, --timing, --diff."
        raise EvxError("usage", message, fix="`evx show` lists locators.")
    if (grep and not execution) or (locator and page != "overview"):
        raise EvxError("usage", "--grep needs --execution." if grep else "--page takes no locator.")
    if locator is None:
        document, panels = showing.results(selection.select(query), query, page)
    else:
        surface: showing.Surface = surfaces[0] if surfaces else "overview"
        document, panels = showing.one(
            *selection.find(query, locator), query, surface, full=timing == "full", grep=grep
        )
    if as_json:
        print_json(document)
    else:
        print_panels(panels)


def view(
    locator: Locator = None,
    record: Root = None,
    run: Runs = None,
    experiment: Experiments = None,
    out: Annotated[Path | None, typer.Option(help="Write a static site into this new folder, and end.")] = None,
    html: Annotated[Path | None, typer.Option(help="Write one self-contained file, and end.")] = None,
    host: Annotated[
        str, typer.Option(help="Listen here. Without a value, on every IPv4 interface, open to all who reach it.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, show_default=False, help="Default: a free one.")] = 0,
    page: Annotated[str | None, typer.Option(help="Start at this page, such as trials or pair-1.")] = None,
    theme: Annotated[
        Literal["light", "dark", "chalk", "basalt"] | None, typer.Option(help="Default: as the browser prefers.")
    ] = None,
    opens: Annotated[bool, typer.Option("--open/--no-open", help="Open a browser.")] = True,
    findings: Findings = None,
    report: Kind = "overview",
    as_json: JsonFlag = False,
) -> None:
    """Serve the report, following a run that is still going, or write it out."""
    from evx.plugins.reports import publishing

    query = selection.Query(record=record, runs=run or (), experiments=experiment or (), findings=findings or ())
    if locator is not None and page:
        raise EvxError("usage", "--page takes no locator.")
    if out and html:
        raise EvxError("usage", "Give --out or --html, not both.")
    order = publishing.Order(query=query, locator=locator, page=page, theme=_THEMES.get(theme or "", theme))
    if not (out or html):
        from evx.plugins.reports.server import serve

        serve(order, host, port, opens=opens, as_json=as_json)
        return
    start = publishing.publish(order, out) if out else publishing.write_file(order, html or Path())
    if as_json:
        print_json({"output": str(out or html), "page": str(start)})
    else:
        print_text(f"Report: {start}")
