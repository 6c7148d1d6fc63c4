"""The `judge` block of a manifest's verifier or a pack's task: decision evals as checks."""

from collections.abc import Iterator
from typing import Annotated, Any

import attrs

from evx.core import registry
from evx.core.codec import Range
from evx.core.errors import EvxError
from evx.core.plan import Check


@attrs.frozen(kw_only=True)
class Judged:
    evals: Annotated[tuple[Any, ...], Range(1, 100)]  # Each is a name, a file, a declaration or `{name, ...options}`.
    backend: str | None = None
    sample: dict[str, Any] = attrs.Factory(dict)  # Fields that no trace has, such as `expected` and `contexts`.

    def problems(self, root: str | None) -> Iterator[str]:
        """Each goes on from the block's own place. Without a root, no eval may be a file."""
        try:
            self._checks("", root)
        except EvxError as error:
            yield f".judge is wrong. {error.message}"

    def checks(self, prompt: str, root: str | None, prefix: str = "") -> tuple[Check, ...]:
        """Files are read now, so that a plan's digest covers them. A backend without its key is refused now too."""
        from evx.core.asking import open_backend

        if self.backend:
            open_backend(self.backend)
        return tuple(attrs.evolve(check, name=prefix + check.name) for check in self._checks(prompt, root))

    def _checks(self, prompt: str, root: str | None) -> list[Check]:
        declare = registry.get("verifier", "decision").checks
        return list(declare(self.evals, {"input": prompt, **self.sample}, self.backend, root))
