"""`evx pack ingest`, `generate` and `automate-report`. Each imports its work when it runs, which keeps ingest quick."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from evx.core.errors import EvxError
from evx.core.kit.output import JsonFlag, respond
from evx.plugins.audits import sources

Site = Annotated[str, typer.Option("--site", metavar="URL", help="The product's site.", show_default=False)]
Docs = Annotated[str, typer.Option("--docs", metavar="URL,URL", help="Pages of its docs.", show_default=False)]
BaseUrl = Annotated[
    str,
    typer.Option(
        "--base-url", metavar="URL", help="The API's root, in place of the description's.", show_default=False
    ),
]
Deterministic = Annotated[
    bool, typer.Option("--deterministic", help="Use no agent. The same input gives the same pack.")
]


def ingest(
    openapi: sources.OpenApi = None,
    graphql: sources.GraphQl = None,
    mcp: sources.Mcp = None,
    cli: sources.Cli = None,
    out: Annotated[
        Path | None, typer.Option(help="Default: results/ingest.json, or ingest-graphql.json and so on.")
    ] = None,
    header: sources.Headers = None,
    env: sources.Env = None,
    allow_host: sources.Hosts = None,
    offline: sources.Offline = False,
    as_json: JsonFlag = False,
) -> None:
    """Read a description into one list of operations."""
    from evx.plugins.packs.authoring.ingest import write_ingest

    source = sources.chosen(
        {"openapi": openapi, "graphql": graphql, "mcp": mcp, "cli": cli},
        headers=header,
        env=env,
        hosts=allow_host,
        offline=offline,
    )
    out = out or Path("results", "ingest.json" if source.kind == "openapi" else f"ingest-{source.kind}.json")
    interface = sources.describe(source)
    summary = write_ingest(interface, out, source.location)
    lines = [f"Read {len(interface.operations):,} operations from {interface.source} into {out}.", *interface.gaps[:10]]
    if source.surface == "api":
        lines.append(f"{len(summary['resources']):,} kinds of thing can be made and read back.")
        lines.append(f"Next: {shlex.join(['evx', 'pack', 'generate', '--from', str(out)])}")
    operations = [{"method": each.method, "path": each.path} for each in interface.operations]
    respond(summary | {"output": str(out), "operations": operations}, "\n".join(lines), as_json)


def generate(
    source: Annotated[Path | None, typer.Option("--from", help="The file that ingest wrote.")] = None,
    product: Annotated[str, typer.Option(help="Its name. Default: the description's title.", show_default=False)] = "",
    out: Annotated[Path | None, typer.Option(help="Default: results/PRODUCT.generated.pack.yaml.")] = None,
    deterministic: Deterministic = False,
    base_url: BaseUrl = "",
    site: Site = "",
    docs: Docs = "",
    limit: Annotated[int | None, typer.Option(min=0, max=100, help="The number of L1 tasks.")] = None,
    l2_limit: Annotated[int | None, typer.Option(min=0, max=100, help="The number of L2 tasks.")] = None,
    l3_limit: Annotated[int | None, typer.Option(min=0, max=100, help="The number of L3 tasks.")] = None,
    l4_limit: Annotated[int | None, typer.Option(min=0, max=100, help="The number of L4 tasks.")] = None,
    run_id: Annotated[str, typer.Option(help="Starts each namespace.")] = "ax",
    suite: Annotated[
        Path | None, typer.Option(help="A file of the goals that the agent should turn into tasks.")
    ] = None,
    generator_harness: Annotated[str | None, typer.Option(help="Default: the first agent that can run here.")] = None,
    generator_model: Annotated[str | None, typer.Option(help="Default: the agent's own.")] = None,
    generator_effort: Annotated[str, typer.Option(help="The agent's reasoning effort.")] = "medium",
    generator_base_url: Annotated[str | None, typer.Option(help="Another server for the agent's model.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Draft a pack. Its tasks, from L1 to L4, have oracles, a reference solution and cleanup."""
    from evx.core.kit.operations import Interface
    from evx.plugins.packs import environment
    from evx.plugins.packs.authoring import draft, generation, ladder
    from evx.plugins.packs.authoring.improve import choose_agent
    from evx.plugins.packs.authoring.ingest import read_ingest

    if deterministic and (suite or generator_harness or generator_model or generator_base_url):
        raise EvxError("usage", "--deterministic runs no agent, so --suite and --generator-* would have no effect.")
    if not source and not (suite and product and docs and base_url):
        raise EvxError("usage", "Give --from. To work from docs alone, give --suite, --product, --docs and --base-url.")
    environment.load_dotenv()
    interface = read_ingest(source) if source else Interface(kind="openapi", source="", operations=())
    given = dict(zip(ladder.LIMITS, (limit, l2_limit, l3_limit, l4_limit), strict=True))
    limits = ladder.LIMITS | {level: count for level, count in given.items() if count is not None}
    fills = set(given.values()) == {None} or str(out).endswith("generated.full.pack.yaml")
    wishes = draft.Wishes(
        product=product,
        site=site,
        docs=_split(docs),
        base_url=base_url,
        run_id=run_id,
        limits=limits,
        target=ladder.TARGET if fills else 0,
    )
    out = out or Path("results", f"{draft.slug(draft.product_name(interface, wishes))}.generated.pack.yaml")
    agent = (
        None
        if deterministic
        else choose_agent(generator_harness, generator_model, generator_effort, generator_base_url)
    )
    made = generation.generate_pack(interface, wishes, agent, out, suite)
    draft.write_pack(made.pack, out, str(source))
    respond(generation.receipt(made, out), generation.summarize(made, out), as_json)


def automate_report(
    company: Annotated[str, typer.Option(help="The product's name.")],
    openapi: sources.OpenApi = None,
    graphql: sources.GraphQl = None,
    site: Site = "",
    docs: Docs = "",
    base_url: BaseUrl = "",
    surface: Annotated[list[str] | None, typer.Option(help="api (default), cli, sdk, mcp or all.")] = None,
    harness: Annotated[str, typer.Option(help="The agent that improves the draft and runs the trials.")] = "codex",
    model: Annotated[str | None, typer.Option(help="Default: the agent's own.")] = None,
    effort: Annotated[str, typer.Option(help="The agent's reasoning effort.")] = "high",
    model_url: Annotated[str | None, typer.Option(help="Another server for the agent's model.")] = None,
    scripted: Annotated[bool, typer.Option("--scripted", help="Label the results: the model is a script.")] = False,
    run_dir: Annotated[Path | None, typer.Option(help="Default: results/COMPANY.")] = None,
    smoke_only: Annotated[bool, typer.Option("--smoke-only", help="Stop after the smoke run.")] = False,
    approve_by: Annotated[str, typer.Option(help="Only fills in the hint. It approves nothing.")] = "YOUR_NAME",
    deterministic: Deterministic = False,
    offline: sources.Offline = False,
    as_json: JsonFlag = False,
) -> None:
    """Go from a site to a report. It stops for a person to approve the pack: run it again to go on."""
    from evx.plugins.packs.authoring import automation, draft

    request = automation.Request(
        wishes=draft.Wishes(product=company, site=site, docs=_split(docs), base_url=base_url),
        described={"openapi": openapi, "graphql": graphql},
        folder=run_dir or Path("results", draft.slug(company)),
        surfaces=surface or ["api"],
        harness=harness,
        model=model,
        effort=effort,
        model_url=model_url,
        scripted=scripted,
        smoke_only=smoke_only,
        approver=approve_by,
        deterministic=deterministic,
        offline=offline,
    )
    manifest = automation.Automation(request).run()
    respond(manifest, f"{manifest['outcome']} Summary: {manifest['files']['summary']}", as_json)


def _split(urls: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, urls.split(","))))
