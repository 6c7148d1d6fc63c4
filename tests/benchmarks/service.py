"""`evx serve` on loopback, over TLS: 50 clients at once, a page of each list at two sizes, and a large run.

python -m tests.benchmarks.service [clients] [lists] [results]; by default the first two.
"""

import collections
import concurrent.futures
import contextlib
import gzip
import http.client
import itertools
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import attrs
import psutil
import sqlalchemy as sa

from evx.core.codec import STORED
from evx.plugins.experiments.analysis import analyse
from evx.plugins.experiments.planning import slots
from evx.plugins.experiments.result import Result
from evx.plugins.service import tables
from evx.plugins.service.api.paging import cursor_after
from tests.benchmarks.timing import target
from tests.plugins.service import samples
from tests.support.docs_site import pages, serving
from tests.support.postgres import running_postgres
from tests.support.service import fresh_database, running_service
from tests.support.user import User

CLIENTS, ROUNDS = 50, 2
SIZES = 100, 100_000


class Client:
    """One kept connection. It costs a fraction of httpx, which would take the server's processor."""

    def __init__(self, service, token):
        self._connection = http.client.HTTPSConnection("127.0.0.1", service.port, context=service.trust, timeout=120)
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        self.seconds, self.statuses = [], collections.Counter()

    def send(self, method, path, body=None):
        content, start = body and json.dumps(body), time.perf_counter()
        self._connection.request(method, f"/api/v1{path}", content, self._headers)
        reply = self._connection.getresponse()
        content = reply.read()
        self.seconds.append(time.perf_counter() - start)
        self.statuses[reply.status] += 1
        return json.loads(content)


def cpu(service):
    parent = psutil.Process(service.process.pid)
    return sum(sum(each.cpu_times()[:2]) for each in (parent, *parent.children()))


def clients(name, start, run):
    result, files = samples.result_of(run), samples.uploads_of(run)
    with start("--limit=requestsPerMinute=6000") as service, serving(pages({"/": "Quill"})) as site:

        def work(client):
            report = client.send("POST", "/reports", {"url": site.url, "requestId": samples.new_id()})
            for _ in range(ROUNDS):
                client.send("GET", "/account")
                id = client.send("POST", "/experiments", {"id": samples.new_id(), "manifest": result["manifest"]})["id"]
                client.send("PUT", f"/experiments/{id}/result", {"result": result})
                client.send("POST", f"/experiments/{id}/traces", {"files": files})
                client.send("POST", "/telemetry", samples.event())
                assert client.send("GET", "/experiments")["items"][0]["id"] == id
                assert client.send("GET", f"/experiments/{id}")["result"] == result
            while not (found := client.send("GET", f"/reports/{report['id']}"))["finishedAt"]:
                time.sleep(1)
            assert found["status"] == "completed"

        crowd = [Client(service, service.account().token) for _ in range(CLIENTS)]
        began, used = time.perf_counter(), cpu(service)
        with concurrent.futures.ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(work, crowd))
        seconds = sorted(each for client in crowd for each in client.seconds)
        errors = sum(count for client in crowd for status, count in client.statuses.items() if status >= 300)
        measured = (
            f"{errors} errors in {len(seconds):,} requests and {CLIENTS} audits,"
            f" {len(seconds) / (time.perf_counter() - began):.0f} a second,"
            f" median {1000 * statistics.median(seconds):.0f} ms,"
            f" {1000 * (cpu(service) - used) / len(seconds):.1f} ms of the server's CPU each"
        )
        target(
            f"`evx serve` on {name}, {CLIENTS} clients at once", "no errors", measured, not errors and not service.log
        )


def fill(service, run, size):
    """One account with `size` of each kind, copied from one real row. Gives a client and the path of each list."""
    with serving(pages({"/": "Quill"})) as site:
        member, ids = samples.furnish(service, run, site)
        samples.finished(service.api(), {"id": ids["reports"]})
    names = "experiments telemetry reports traces"
    with service.database.writing() as db:
        numbers = sa.select(sa.literal(1).label("n")).cte(recursive=True)
        numbers = numbers.union_all(sa.select(numbers.c.n + 1).where(numbers.c.n < size))
        for table in map(tables.metadata.tables.get, names.split()):
            first = sa.select(table).limit(1).subquery()
            unique = "sha256" if table.name == "traces" else "id"
            own = {unique: first.c[unique] + sa.cast(numbers.c.n, sa.Text), "seq": numbers.c.n + 1000}
            copies = sa.select(*(own.get(each.name, each) for each in first.c)).join_from(first, numbers, sa.true())
            db.execute(table.insert().from_select(list(table.c.keys()), copies))
    paths = {f"/{name}?": name for name in names.split()[:3]}
    paths |= {f"/experiments?projectId={ids['projects']}&": "experiments", f"/websites/{ids['websites']}?": "reports"}
    paths |= {f"/experiments/{ids['experiments']}/traces?": "traces"}
    middle = 1010 + size // 2
    return Client(service, member.token), [
        (path, f"{path}cursor={cursor_after(name, middle)}") for path, name in paths.items()
    ]


def lists(name, start, run):
    with start() as small, start() as large:
        (few, few_paths), (many, many_paths) = fill(small, run, SIZES[0]), fill(large, run, SIZES[1])
        ratios = []
        for own, theirs in zip(few_paths, many_paths, strict=True):
            figures = []
            for place, *paths in zip(("first", "middle"), own, theirs, strict=True):
                for _ in range(35):
                    for client, path in zip((few, many), paths, strict=True):
                        assert len(client.send("GET", path)["items"]) == 50
                before, after = (1000 * statistics.median(client.seconds[-30:]) for client in (few, many))
                ratios.append(after / before)
                figures.append(f"{place} page {before:.1f} -> {after:.1f} ms ({after / before:.2f}x)")
            print(f"  {own[0][:24]:24} {SIZES[0]:,} -> {SIZES[1]:,} items: {', '.join(figures)}")
        measured = f"{statistics.median(ratios):.2f}x, at worst {max(ratios):.2f}x, over {len(ratios)} pages"
        target(f"A page of a list on {name}, 100,000 items against 100", "at most 2x", measured, max(ratios) <= 2)


def enlarged(run, pairs):
    result = STORED.typed(samples.result_of(run), Result)
    manifest, rows = attrs.evolve(result.manifest, repetitions=pairs), {row.variant: row for row in result.trials}
    trials = []
    for n, slot in enumerate(slots(manifest, ["task"])):
        files = [
            attrs.evolve(each, sha256=samples.sha256(f"{n}{each.name}".encode())) for each in rows[slot.arm].artifacts
        ]
        trials.append(attrs.evolve(rows[slot.arm], id=slot.id, pair=n // 2 + 1, artifacts=tuple(files)))
    analysis = attrs.asdict(analyse(trials, ["task"], manifest), recurse=False)
    return STORED.plain(attrs.evolve(result, manifest=manifest, trials=tuple(trials), **analysis))


def results(name, start, run):
    with start() as service:
        member = service.account()
        api, browser = service.api(member.token), service.browser(member)
        for pairs in (1000, 10_000):
            result, id = enlarged(run, pairs), samples.new_id()
            samples.ok(api.post("/experiments", json={"id": id, "manifest": result["manifest"]}))
            packed = gzip.compress(json.dumps({"result": result}).encode(), 1)
            headers, marks = {"Content-Type": "application/json", "Content-Encoding": "gzip"}, [cpu(service)]
            samples.ok(api.put(f"/experiments/{id}/result", content=packed, headers=headers))
            marks.append(cpu(service))
            for page in ("index", "pair-1"):
                browser.get(f"/experiments/{id}/{page}").raise_for_status()
                marks.append(cpu(service))
            saving, first, later = (after - before for before, after in itertools.pairwise(marks))
            print(
                f"  {2 * pairs:,} trials, CPU seconds: save {saving:.2f}, first page {first:.2f}, next page {later:.2f}"
            )


def main(parts):
    with tempfile.TemporaryDirectory() as folder, running_postgres() as postgres:
        user = User(Path(folder))
        user.json("experiment", "init", "study")
        user.json("experiment", "run", "study/manifest.json", "--output", "results")
        for name in ("SQLite", "PostgreSQL"):

            @contextlib.contextmanager
            def start(*flags, name=name):
                database = contextlib.nullcontext() if name == "SQLite" else fresh_database(postgres)
                with database as url, running_service(user.folder / samples.new_id(), url, *flags) as service:
                    yield service

            print(name)
            for part in (clients, lists, results):
                if part.__name__ in (parts or ("clients", "lists")):
                    part(name, start, user.folder / "results")


if __name__ == "__main__":
    main(sys.argv[1:])
