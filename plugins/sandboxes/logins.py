"""Lends a trial the user's subscription login, and nothing else of the user's home.

A refresh token works once. If a trial refreshed a copy, the user's own file would be left with a dead token; if two
trials refreshed at once, the provider might revoke both. So a trial gets a link to the file, and trials take turns
whenever one of them might refresh. An isolated trial gets neither: its gateway reads the file for it.
"""

import contextlib
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import attrs

from evx.core import registry
from evx.core.launch import Login, Provider, Provision, Stage
from evx.core.scratch import trial_folder
from evx.core.store import replacing

_EARLY_REFRESH_SECONDS = 600  # Agents refresh some minutes before the token ends.
_RENEW_SECONDS = 60  # So this is late enough that they do.
_turn = threading.Lock()
_renewing = threading.Lock()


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


def as_key(provider: Provider) -> Provider:
    """The login's current access token, for a gateway to use while the file stays outside the sandbox."""
    assert provider.login
    access = provider.login.access(provider.login.file.read_bytes())
    return attrs.evolve(access, url=access.url or provider.url)


def fresh_key(stage: Stage) -> Provider:
    """As `as_key`. A token that has run out is first renewed by the agent's own program, as its vendor intends."""
    login = stage.provider.login
    assert login
    with _renewing:
        if login.expiry(login.file.read_bytes()) < time.time() + _RENEW_SECONDS:
            _say_hello(stage)
    return as_key(stage.provider)


def _say_hello(stage: Stage) -> None:
    """One read-only turn on the host, in an empty folder and with nothing of the task."""
    with trial_folder(stage.folder.parent) as folder:
        for name in ("workspace", "home", "tmp"):
            (folder / name).mkdir()
        arm = attrs.evolve(stage.arm, write=False, env=(), argv=())
        runner = attrs.evolve(stage.runner, folder=folder)
        alone = attrs.evolve(stage, arm=arm, folder=folder, runner=runner, provision=Provision(prompt="Reply: ok"))
        with lent(alone):
            runner.run(registry.get("harness", arm.harness).command(alone.setting()), 120)
