"""Passes a trial whose workspace has a file with a given text. Options: `file` and `text`."""

from collections.abc import Mapping
from typing import Any

from evx.core import Check, Status, Subject, Verdict, Verifier, hookimpl

_KEYS = ("file", "text")


class MyPluginVerifier:
    def validate(self, options: Mapping[str, Any]) -> None:
        """Before any spend. The message starts with the key at fault."""
        for key in (*options, *_KEYS):
            if key not in _KEYS or not isinstance(options.get(key), str):
                raise ValueError(f"{key} must be text." if key in _KEYS else f"{key} is not a known key.")

    def verify(self, subject: Subject, check: Check) -> Verdict:
        """FAILED only for the agent's fault. An exception becomes ERRORED."""
        name, text = check.options["file"], check.options["text"]
        if subject.site is None:
            return Verdict(Status.ERRORED, reason="There is no workspace to read.")
        file = subject.site.workspace / name
        if file.is_file() and not file.is_symlink() and text in file.read_text("utf-8", "replace"):
            return Verdict(Status.PASSED, reason=f"{name} has the text.")
        return Verdict(Status.FAILED, reason=f"{name} is missing, or lacks the text.")


@hookimpl
def evx_verifier() -> Verifier:
    return MyPluginVerifier()
