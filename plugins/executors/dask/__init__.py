"""Trials on the workers of a Dask cluster."""

from __future__ import annotations

import contextlib
import importlib.util
from collections.abc import Iterator
from typing import TYPE_CHECKING

from evx.core.errors import extra_missing
from evx.core.hookspecs import hookimpl

if TYPE_CHECKING:
    from evx.core.workers import Executor, Sitting, Workers


class DaskExecutor:
    schemes = ("tcp", "tls")

    def reach(self, address: str | None) -> None:
        if not all(map(importlib.util.find_spec, ("distributed", "pathspec"))):
            raise extra_missing("dask", "The dask executor needs Dask, which is not installed.")
        from evx.plugins.executors.dask import cluster

        cluster.reach(address)

    @contextlib.contextmanager
    def start(self, sitting: Sitting) -> Iterator[Workers]:
        from evx.plugins.executors.dask import cluster
        from evx.plugins.executors.remote.fleet import fleet_for

        with (
            fleet_for(sitting) as fleet,
            cluster.connected(sitting.address, sitting.size) as client,
            cluster.recruiting(client, fleet),
            fleet.working(),
        ):
            yield fleet


@hookimpl
def evx_executor() -> Executor:
    return DaskExecutor()
