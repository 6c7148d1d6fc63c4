"""The flags that say where and how fast a run's trials start."""

import os
from typing import Annotated

import typer

from evx.core.workers import SETTING


def _choose(setting: str | None) -> str | None:
    if setting:
        os.environ[SETTING] = setting
    return setting


ExecutorOption = Annotated[
    str | None,
    typer.Option(
        "--executor",
        callback=_choose,
        help=f"local, dask, or a Dask scheduler's address. Default: ${SETTING}, or local.",
    ),
]
RateOption = Annotated[
    float | None, typer.Option("--trials-per-minute", min=0.01, max=1e6, help="Start no more than this, evenly spaced.")
]
