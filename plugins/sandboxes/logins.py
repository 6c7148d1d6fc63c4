"""Lends a trial the user's subscription login, and nothing else of the user's home.

A refresh token works once. If a trial refreshed a copy, the user's own file would be left with a dead token; if two
trials refreshed at once, the provider might revoke both. So a trial gets a link to the file, and trials take turns
whenever one of them might refresh.
"""

import contextlib
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from evx.core.launch import Login, Stage
from evx.core.store import replacing

_EARLY_REFRESH_SECONDS = 600  # Agents refresh some minutes before the token ends.
_turn = threading.Lock()


@contextlib.contextmanager
def lent(stage: Stage) -> Iterator[None]:
    login = stage.provider.login
    if login is None:
        yield
        return
    link = stage.folder / "home" / login.place
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(login.file)
    with _alone_if_due(login, stage.plan.limits.timeout_seconds):
        before = login.file.read_bytes()
        try:
            yield
        finally:
            _take_back(login, link, before)


@contextlib.contextmanager
def _alone_if_due(login: Login, timeout: float) -> Iterator[None]:
    with _turn:
        if login.expiry(login.file.read_bytes()) < time.time() + timeout + _EARLY_REFRESH_SECONDS:
            yield
            return
    yield


def _take_back(login: Login, link: Path, before: bytes) -> None:
    """An agent that saves by renaming has replaced the link, and the only live token is in its home."""
    if link.is_symlink() or not link.is_file():
        return
    renewed = link.read_bytes()
    with contextlib.suppress(ValueError, LookupError, TypeError):
        if login.expiry(renewed) > login.expiry(before) and login.file.read_bytes() == before:
            with replacing(login.file.resolve()) as file:
                file.write(renewed)
