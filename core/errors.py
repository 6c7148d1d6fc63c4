"""Errors that a user can act on. Raise them anywhere; `main` prints them."""

import errno
from collections.abc import Iterable, Mapping, Sequence


class EvxError(Exception):
    """A stable code, the cause, and the next step: a sentence, or the argv of a command."""

    exit_code = 1

    def __init__(
        self,
        code: str,
        message: str,
        *,
        fix: str | Sequence[str] | None = None,
        details: Mapping[str, object] | None = None,
    ) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.fix = fix
        self.details = dict(details or {})

    def __str__(self) -> str:
        return self.message

    @property
    def next_step(self) -> str | None:
        """The fix as text, with a command quoted for a shell."""
        import shlex

        return self.fix if self.fix is None or isinstance(self.fix, str) else shlex.join(self.fix)


class Cancelled(EvxError):
    """The user stopped the work."""

    exit_code = 130


def extra_missing(extra: str, cause: str) -> EvxError:
    return EvxError("extra_missing", cause, fix=f"In the clone of evx, run: pip install '.[{extra}]'")


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence with the known name nearest to a wrong one, or with all of them when none is near."""
    import difflib

    folded = {option.lower(): option for option in known}
    near = difflib.get_close_matches(name.lower()[:200], folded, n=1)
    if near:
        return f'Did you mean "{folded[near[0]]}"?'
    return f"Choose from: {', '.join(sorted(folded.values()))}." if folded else "There is none to choose from."


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, EvxError) else f"{type(error).__name__}: {error}"


def out_of_space(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
