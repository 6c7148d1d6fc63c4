"""The fixtures that the kits share."""

import os
from collections.abc import Iterator
from typing import Any, ClassVar

import pytest

from evx.core import registry


class Conformance:
    kind: ClassVar[str]
    name: ClassVar[str]  # The entry point's.

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def env(cls, tmp_path_factory: pytest.TempPathFactory) -> Iterator[pytest.MonkeyPatch]:
        """Lasts for the class. The home is empty, so that no test spends a login or saves to an account."""
        with pytest.MonkeyPatch.context() as patch:
            for name in [name for name in os.environ if name.startswith(("EVX_", "XDG_"))]:
                patch.delenv(name)
            patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
            yield patch

    @pytest.fixture
    def plugin(self) -> Any:
        """What the hook returned."""
        return registry.get(self.kind, self.name)
