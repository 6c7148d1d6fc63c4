"""From a description to a draft pack."""

from __future__ import annotations

from typing import TYPE_CHECKING

from evx.core.hookspecs import hookimpl

if TYPE_CHECKING:
    from evx.core.judging import Verifier
    from evx.core.protocols import Job


@hookimpl
def evx_job() -> Job:
    from evx.plugins.packs.authoring.improve import GenerationJob

    return GenerationJob()


@hookimpl
def evx_verifier() -> Verifier:
    from evx.plugins.packs.authoring.improve import ReplyVerifier

    return ReplyVerifier()
